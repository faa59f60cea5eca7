"""Examines an encoder: how far its features move, and whether they group tiles by class or by hospital."""

import torch
from torch import Tensor

from ...core.errors import InputError
from ...data.table import Table
from ...models.encoders.measures import Twins, feature_measures, robustness
from .examiner import Findings, level_of
from .results import EncoderAudit, EncoderStyleResult

_VERDICTS = {
    "good": "Restaining hardly moves this encoder's features",
    "fair": "Restaining moves this encoder's features somewhat",
    "poor": "Restaining moves this encoder's features a long way",
}
# A gap in the robustness index that a few hundred tiles do not give by chance.
_CLEARLY_BELOW = 0.05


class EncoderExaminer:
    template = "audit-encoder.html"

    def __init__(self, table: Table, neighbours: int) -> None:
        if len(table) < 2:
            raise InputError("An encoder's audit compares images with each other, so it needs at least two.")
        self._table, self._neighbours = table, neighbours
        self._features: list[Tensor] = []

    def observe(self, outputs: list[Tensor]) -> None:
        self._features.append(torch.stack(outputs, 1))

    def findings(self, looks: dict[str, str]) -> Findings:
        features = torch.cat(self._features)
        self._twins = twins = Twins.of(features)
        measures = feature_measures(twins, features[:, 0], robustness(features[:, 0], self._table, self._neighbours))
        level = level_of((measures.feature_shift, 0.1, 0.3))
        verdict = _VERDICTS[level]
        if (measures.robustness_index or 0) < (measures.robustness_by_chance or 0) - _CLEARLY_BELOW:
            verdict += f", {'but' if level == 'good' else 'and'} they group tiles more by hospital than by class"
            level = "poor"
        each = {"feature_shift": twins.shifts, "cosine": twins.cosines, "twin_found": twins.found}
        styles = map(EncoderStyleResult, looks, *(values.mean(0).tolist() for values in each.values()), looks.values())
        result = EncoderAudit(
            **vars(measures),
            images=len(features),
            styles=sorted(styles, key=lambda style: -style.feature_shift),
            verdict=f"{verdict}.",
        )
        columns = {name: values.mean(1).round(decimals=4).tolist() for name, values in each.items()}
        return Findings(result, level, twins.shifts.numpy(), columns)

    def illustrate(self, row: int, copy: int, image: Tensor) -> tuple[Tensor, str]:
        return image, f"shift {self._twins.shifts[row, copy - 1]:.2f}" if copy else "as scanned"
