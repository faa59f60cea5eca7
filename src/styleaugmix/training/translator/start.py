"""A translator before its first step: its description, what it inherits, and what is measured of its data."""

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...translator.colours import colour_statistics
from ...translator.compact import CompactMapping, tallies_of
from ...translator.description import Description
from ...translator.stains import RANKS, Stain, StainReader, holds_tissue
from ...translator.translator import Translator
from ..leaks import IDENTIFYING_ROLES, learned_images
from .crops import Crops
from .domains import domain_weights
from .settings import TranslatorSettings

_COLOUR_TILES, _TILE_PX, _TILES_PER_STAIN = 2048, 96, 16


def untrained(crops: Crops, settings: TranslatorSettings, parent: Translator | None) -> Translator:
    translator = Translator(_description(crops, settings, parent.description if parent else None))
    if parent:
        shared = {
            name: value for name, value in parent.state_dict().items() if "." in name and "per_domain" not in name
        }
        translator.load_state_dict(shared, strict=False)
    weights = domain_weights(crops.table, settings.site_balance)
    translator.tile_domains = torch.multinomial(weights, len(translator.tile_domains), True)
    tiles = (crops.draw(domains, _TILE_PX) for domains in translator.tile_domains.split(64))
    translator.tile_colours = torch.cat(list(map(colour_statistics, tiles)))

    stains, stained = _typical_stains(crops)
    if isinstance(translator.mapping, CompactMapping):
        translator.mapping.per_domain = stains
    weights = weights * (stained & _is_plausible(stains) if settings.plausible_only else stained)
    if not weights.any():
        raise InputError(
            "No domain holds tissue that looks like H&E. Check the images, and leave out --plausible-only."
        )
    translator.domain_weights = weights / weights.sum()
    return translator


def _description(crops: Crops, settings: TranslatorSettings, parent: Description | None) -> Description:
    table, inherited = crops.table, parent.learned_from if parent else {}
    is_spaced = settings.source_mpp or not np.isnan(table.numbers.get("mpp", np.nan)).all()
    return Description(
        architecture=parent.architecture if parent else settings.architecture,
        mpp=settings.mpp if is_spaced else None,
        licence=settings.licence,
        steps=settings.steps,
        colour_tiles=min(_COLOUR_TILES, 8 * len(table)),
        domains=table.values("stain"),
        learned_from={
            role: tuple(sorted({*table.values(role), *inherited.get(role, ())})) for role in IDENTIFYING_ROLES
        },
        learned_images=learned_images(table, parent),
    )


def _typical_stains(crops: Crops) -> tuple[Tensor, Tensor]:
    """Each domain's stain, as the mean over some of its tiles that hold tissue, and whether any did."""
    reader, stains, stained = StainReader(), [], []
    for domain in range(crops.domains):
        tallies = tallies_of(crops.draw(torch.full((_TILES_PER_STAIN,), domain), _TILE_PX))
        usable = holds_tissue(tallies)
        stains.append(reader(tallies[usable] if usable.any() else tallies).mean(0))
        stained.append(usable.any())
    return torch.stack(stains), torch.stack(stained)


def _is_plausible(stains: Tensor) -> Tensor:
    """The limits enclose nearly all scanned slides in the shipped translator's data. Cameras stray past them."""
    stain = Stain.of(stains.unbind(1))
    _, warmth, purple = stain.mean
    electric = (warmth < -0.52) | (purple - warmth > 1.15)
    # Without white balance, pale tissue, which is the second band, is olive or grey-green.
    to_mean = [(1 - rank) * torch.stack([*step]) for step, rank in zip(stain.steps, RANKS[1:-1], strict=True)]
    pale_density, _, pale_purple = torch.stack([*stain.mean]) - sum(to_mean) + torch.stack([*stain.steps[0]])
    olive = pale_purple < (0.8 * pale_density - 0.03).clamp(max=0.24)
    return ~electric & ~olive
