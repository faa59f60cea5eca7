"""Quick measures of a translator that need no classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.images import to_unit
from ...translator.colours import colour_statistics
from ...translator.compact import tallies_of
from ...translator.stains import holds_tissue
from ...translator.translator import Translator
from .crops import Crops
from .losses import standardise

_TILE_PX = 96
_PROBED_DOMAINS = 8


def measure_quality(translator: Translator, seen: Crops, unseen: Crops | None) -> dict[str, float | None]:
    """The measures are explained in docs/translators.md. They use unseen domains where there are any."""
    crops = unseen or seen
    repeats = 24 if translator.description.architecture.traits.per_pixel else 8
    domains = torch.randperm(crops.domains)[:_PROBED_DOMAINS].repeat(repeats)
    tiles = crops.draw(domains, _TILE_PX)
    restained = translator(tiles, translator.sample_styles(len(tiles)))
    glass = torch.arange(215, 256, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 32, 32)
    new_glass = translator(glass, translator.sample_styles(len(glass))).float()
    references = tiles[holds_tissue(tallies_of(tiles))]
    measures = {
        "structure": structure_score(tiles, restained),
        "glass_shift": (new_glass - glass).abs().mean((1, 2, 3)).max(),
        "glass_tint": (new_glass.amax(1) - new_glass.amin(1)).mean((1, 2)).max(),
        "unseen_reach": _reach(translator, seen, references) if unseen and len(references) else None,
        "source_told_before": _source_told(tiles, domains),
        "source_told_after": _source_told(restained, domains),
        "source_told_by_chance": 1 / len(domains.unique()),
    }
    return {name: None if value is None else round(float(value), 3) for name, value in measures.items()}


def structure_score(before: Tensor, after: Tensor) -> Tensor:
    """The correlation of brightness before and after, within windows of 16 px, weighted by their contrast."""
    first, second = (F.unfold(to_unit(x).mean(1, keepdim=True), 16, stride=16).mT[..., None] for x in (before, after))
    correlation = (standardise(first) * standardise(second)).mean((2, 3))
    contrast = first.std((2, 3)) + 1e-6
    return (correlation * contrast).sum() / contrast.sum()


def _reach(translator: Translator, seen: Crops, references: Tensor) -> Tensor:
    sources = seen.draw(torch.randint(seen.domains, (len(references),)), _TILE_PX)
    restained = translator(sources, translator.style_of(references))
    wanted = colour_statistics(references)
    before, after = ((colour_statistics(x) - wanted).norm(dim=(1, 2)).mean() for x in (sources, restained))
    return 1 - after / before


def _source_told(tiles: Tensor, domains: Tensor) -> float:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import cross_val_score

    colours = colour_statistics(tiles).flatten(1).double()
    colours += 1e-4 * torch.randn_like(colours)  # a domain with one small image has no spread of its own
    probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return cross_val_score(probe, colours.numpy(), domains.numpy(), cv=4).mean()
