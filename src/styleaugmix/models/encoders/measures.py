"""How far stain and hospital move an encoder's features. `audit` and `tune-encoder` both report these."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...data.table import Table

NEIGHBOURS = 11  # PathoROB's choice for its Camelyon set
_SIMILARITIES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class FeatureMeasures:
    """What restaining does to an encoder's features.

    Args:
        cosine: The mean cosine between the features of a tile and of its restained twin.
        feature_shift: The mean cosine distance to the twin, as a share of that between two different tiles. At 0
            stain has no effect, and at 1 it matters as much as the tissue does.
        twin_found: The share of tiles whose nearest neighbour is their twin, among all the tiles both as scanned
            and in that style.
        spread: The mean cosine distance between two different tiles.
        effective_rank: How many directions the features vary in. It falls towards 1 as an encoder collapses.
        robustness_index: PathoROB's index. Of the near neighbours that share either a tile's class or its
            hospital, the share that share the class. None without two classes and two hospitals.
        robustness_by_chance: The index that random features would get on these tiles.
    """

    cosine: float
    feature_shift: float
    twin_found: float
    spread: float
    effective_rank: float
    robustness_index: float | None = None
    robustness_by_chance: float | None = None


@dataclass(frozen=True)
class Twins:
    """Tiles beside their restained twins. Each tensor has a row for each tile, and a column for each style."""

    cosines: Tensor
    shifts: Tensor
    found: Tensor
    """1 where the tile and its twin each find the other, and a half where one of them does."""

    @classmethod
    def of(cls, features: Tensor) -> "Twins":
        """From N x (1 + styles) x D features, in which each tile comes first as scanned."""
        scanned, *restained = features.unbind(1)
        scanned = _unit(scanned)
        cosines = torch.stack([(scanned * _unit(twins)).sum(1) for twins in restained], 1)
        found = torch.stack([_twins_found(scanned, _unit(twins)) for twins in restained], 1)
        spread = _spread(scanned)
        return cls(cosines, (1 - cosines).clamp(min=0) / spread if spread > 1e-12 else torch.ones_like(cosines), found)


def feature_measures(twins: Twins, scanned: Tensor, robustness: tuple[float, float] | None) -> FeatureMeasures:
    means = (values.mean().item() for values in (twins.cosines, twins.shifts, twins.found))
    return FeatureMeasures(*means, _spread(_unit(scanned)), effective_rank(scanned), *(robustness or ()))  # type: ignore[call-arg]


def effective_rank(features: Tensor) -> float:
    """The exponential of the entropy of the singular values (Roy and Vetterli 2007), about the features' mean."""
    unit = _unit(features)
    values = torch.linalg.svdvals(unit - unit.mean(0))
    return torch.special.entr(values / values.sum()).sum().exp().item() if values[0] > 1e-6 else 1.0


def can_measure_robustness(table: Table) -> bool:
    return len(table.values("label")) > 1 and len(table.values("domain")) > 1


def robustness(features: Tensor, table: Table, neighbours: int = NEIGHBOURS) -> tuple[float, float] | None:
    """PathoROB's index (Kömen et al. 2025) of the rows that have a label and a hospital, and its value by chance.

    Tiles of a query's own slide, or patient where there are no slides, are not its neighbours.
    """
    if not can_measure_robustness(table):
        return None
    labels, hospitals = (torch.tensor(table.columns[role].codes) for role in ("label", "domain"))
    slides = -1 - torch.arange(len(table))
    if role := next((role for role in ("slide", "patient") if role in table.columns), None):
        stated = torch.tensor(table.columns[role].codes)
        slides = torch.where(stated < 0, slides, stated)
    known = (labels >= 0) & (hospitals >= 0)
    labels, hospitals, slides = labels[known], hospitals[known], slides[known]

    counts = torch.zeros(2, 2, dtype=torch.float64)  # among the nearest and among all, by class and by hospital
    for rows, similarities in _similarities(_unit(features[known])):
        allowed = slides[rows, None] != slides
        same_class, same_hospital = labels[rows, None] == labels, hospitals[rows, None] == hospitals
        kinds = torch.stack([same_class & ~same_hospital, same_hospital & ~same_class]) & allowed
        nearest = similarities.masked_fill_(~allowed, -torch.inf).topk(min(neighbours, len(labels))).indices
        counts += torch.stack([kinds.gather(2, nearest.expand(2, -1, -1)).sum((1, 2)), kinds.sum((1, 2))])
    index, chance = (counts[:, 0] / counts.sum(1)).tolist()
    return (index, chance) if counts[0].sum() else None


def _spread(unit: Tensor) -> float:
    """For unit vectors, the mean cosine distance between two of them is their total variance."""
    return unit.var(0).sum().item()


def _twins_found(scanned: Tensor, restained: Tensor) -> Tensor:
    """PLISM's top-1 retrieval (Filiot et al. 2025). A tie is a miss, so that constant features find nothing."""
    count, found = len(scanned), []
    for rows, similarities in _similarities(torch.cat([scanned, restained])):
        own = torch.arange(len(rows))
        twins = similarities[own, (rows + count) % (2 * count)]
        similarities[own, rows] = similarities[own, (rows + count) % (2 * count)] = -torch.inf
        found.append(twins > similarities.amax(1) + 1e-12)
    return torch.cat(found).view(2, count).double().mean(0)


def _similarities(unit: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Blocks of rows, each with its cosines to every row."""
    for rows in torch.arange(len(unit)).split(max(1, _SIMILARITIES_AT_ONCE // max(1, len(unit)))):
        yield rows, unit[rows] @ unit.T


def _unit(features: Tensor) -> Tensor:
    return F.normalize(features.cpu().double(), dim=1)
