"""The audit's measures on slides that tuning leaves out, and the refusal of an encoder that has collapsed."""

import numpy as np
import torch

from ...augment.guest import TranslatorSource
from ...core.errors import InputError, JobError
from ...data.batches import Batches, usual_size
from ...data.identities import linked_groups
from ...data.table import Table
from ...models.encoders.encoder import Encoder
from ...models.encoders.measures import FeatureMeasures, Twins, can_measure_robustness, feature_measures, robustness
from ...models.styles import Styles
from .tiles import Tiles

_LEFT_OUT_SHARE, _MOST_LEFT_OUT = 0.1, 1000
_FEWEST_SLIDES_TO_SPARE_ONE = 4
_TILES, _STYLES = 128, 6
# Features shrink to a few directions, or to a point, where rounding would pass for many directions.
# Healthy tuning keeps several times these shares.
_SIGNS_OF_COLLAPSE = {
    "effective_rank": ("the effective rank of its features", 0.2),
    "spread": ("the mean distance between tiles", 0.001),
}


class Collapsed(JobError):
    """Tuning left an encoder that no longer tells tiles apart."""


def leave_out(table: Table) -> tuple[Table, Table, str]:
    """The rows to tune on, the rows of some other slides and patients, and those in words. Every seed gets the same."""
    groups = linked_groups(table)
    by_slide = groups.max() + 1 >= _FEWEST_SLIDES_TO_SPARE_ONE
    groups = groups if by_slide else np.unique(table.content(), return_inverse=True)[1]
    if (count := groups.max() + 1) < 2:
        raise InputError("Tuning needs at least two images, since it leaves some out to measure on. Add more.")
    chosen = np.random.default_rng(0).permutation(count)[: np.clip(round(_LEFT_OUT_SHARE * count), 1, _MOST_LEFT_OUT)]
    is_left_out = np.isin(groups, chosen)
    left_out = table[is_left_out]
    if slides := len(left_out.values("slide")):
        whose = f" of {slides:,} other slides" if by_slide else " of the same slides, which are too few to spare one"
    else:
        whose = ""
    return table[~is_left_out], left_out, f"{len(left_out):,} images{whose}"


def measure(encoder: Encoder, table: Table, translator: TranslatorSource) -> FeatureMeasures:
    """Whatever the method, the encoder is measured on the same tiles in the same styles."""
    styles = Styles(translator, _STYLES, seed=0).to(encoder.device)
    tiles = Tiles(table, encoder.description.size).draw(_TILES, seed=0)
    tiles = tiles.unique(dim=0).to(encoder.device)  # small images are drawn whole, and so more than once
    features = torch.stack([encoder.fast_features(copy) for copy in styles.copies(tiles)], 1)
    if not features.isfinite().all():
        raise Collapsed("The encoder's features are not finite. Tune in a new folder with a lower --learning-rate.")
    return feature_measures(Twins.of(features), features[:, 0], _robustness(encoder, table))


def check_not_collapsed(before: FeatureMeasures, after: FeatureMeasures) -> None:
    """An encoder that gives every tile the same features is blind to stain, and of no use."""
    for name, (words, least_kept) in _SIGNS_OF_COLLAPSE.items():
        was, now = getattr(before, name), getattr(after, name)
        if now <= least_kept * was:
            raise Collapsed(
                f"The encoder collapsed, and was not saved: {words} went from {was:.3g} to {now:.3g}. "
                "Tune in a new folder with a lower --learning-rate, or on more varied tissue."
            )


def _robustness(encoder: Encoder, table: Table) -> tuple[float, float] | None:
    """On whole images, since that is what a label describes."""
    if not can_measure_robustness(table):
        return None
    table = table[table.spread(_MOST_LEFT_OUT)]
    batches = Batches(table, usual_size(table)).in_order(encoder.device)
    return robustness(torch.cat([encoder.fast_features(images) for images in batches]), table)
