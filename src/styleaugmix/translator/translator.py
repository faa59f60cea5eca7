"""A trained StarGAN v2, whichever its preset."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Generator, Tensor, nn

from ..core.errors import InputError, listing
from ..core.images import Images, to_unit, unpack
from ..core.randomness import rank_generator
from ..core.records import Format
from ..core.tensors import digest, load_weights, save_tensors
from .colours import colour_statistics
from .compact import colour_moments
from .description import TRANSLATOR_FORMAT, Description
from .locations import DESCRIPTION_FILE, WEIGHTS_FILE, translator_folder
from .networks import LATENT_SIZE, build_encoder, build_generator, build_mapping
from .operands import Array, DualModule

# Blend weights are Beta(0.4, 0.4), so most styles lie near one real stain.
_BLEND_CONCENTRATION = 0.4


@dataclass(frozen=True)
class _SavedStyles:
    translator: str
    styles: Annotated[list[list[float]], Meta(min_length=1)]


_STYLES_FORMAT = Format("styles", _SavedStyles)


class Translator(nn.Module):
    """Restains images to given styles.

    >>> translator = Translator.load()
    >>> translator(torch.rand(8, 3, 96, 96), translator.sample_styles(8)).shape
    torch.Size([8, 3, 96, 96])
    """

    domain_weights: Tensor
    tile_colours: Tensor
    """`colour_statistics` of tiles drawn from the training data."""
    tile_domains: Tensor

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.description = description
        shape, domains = description.architecture, len(description.domains)
        self.generator = build_generator(shape)
        self.mapping = build_mapping(shape, domains)
        self.encoder = build_encoder(shape, domains)
        self.register_buffer("domain_weights", torch.full((domains,), 1 / domains))
        self.register_buffer("tile_colours", torch.zeros(description.colour_tiles, 4, 3))
        self.register_buffer("tile_domains", torch.zeros(description.colour_tiles, dtype=torch.int64))
        self.requires_grad_(False)

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Translator | None" = None) -> "Translator":
        """The shipped translator, or the one in a folder or a Hugging Face repo."""
        if isinstance(source, Translator):
            return source
        folder = translator_folder(source)
        description = TRANSLATOR_FORMAT.read(folder / DESCRIPTION_FILE)
        # A paper network is too large to fill with random numbers first; a compact one is quicker filled.
        device = torch.device("meta") if description.architecture.preset == "paper" else nullcontext()
        with torch.random.fork_rng([]), device:
            translator = cls(description)
        load_weights(translator, folder / WEIGHTS_FILE, description.checksum)
        return translator.requires_grad_(False).eval()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights and their description, which is all that `load` needs."""
        weights = self.state_dict()
        self.description = replace(self.description, checksum=digest(weights))
        save_tensors(Path(folder, WEIGHTS_FILE), weights)
        TRANSLATOR_FORMAT.write(Path(folder, DESCRIPTION_FILE), self.description)

    def forward(self, images: Images, styles: Tensor, *, source: Any = None, strength: float = 1.0) -> Images:
        """Restain with one style for all images, or one for each.

        `source` fixes the source stain, so that every tile of a bag or slide gets the same colour map. It is
        images of that slide, or what `source_of` made of them.
        """
        batch = unpack(images)
        count, size = batch.rgb.shape[0], self.description.architecture.style_size
        if not isinstance(styles, Tensor) or styles.shape not in ((size,), (1, size), (count, size)):
            raise InputError(
                f"Styles must be a tensor of shape ({size},), or ({count}, {size}) for one to each image, not "
                f"{tuple(getattr(styles, 'shape', ()))}. Get them from this translator's sample_styles or style_of."
            )
        if not styles.isfinite().all():
            raise InputError("The styles hold NaN or infinity. Get them from sample_styles or style_of.")
        if source is not None and not (isinstance(source, Tensor) and source.shape == (4, 4)):
            source = self.source_of(source)
        styles = styles.to(self.domain_weights).expand(count, size)
        return batch.restore(self.restain(batch.rgb, styles, checked_share("strength", strength), source))

    def restain(self, rgb: Tensor, styles: Tensor, strength: float = 1.0, source: Tensor | None = None) -> Tensor:
        """`forward` without its checks, for NCHW images and a style for each."""
        if strength == 0 or rgb.shape[0] == 0:
            return rgb.clone()
        with self._full_precision(rgb.device) if self.description.architecture.preset == "compact" else nullcontext():
            return self.generator.restain(rgb, styles, strength, source)

    def sample_styles(self, count: int, *, generator: Generator | None = None) -> Tensor:
        """Random styles, each a blend of two from random domains."""
        weights, generator = self.domain_weights, rank_generator(generator)
        if count < 1:
            return weights.new_empty(0, self.description.architecture.style_size)
        device = weights.device if generator is None else generator.device
        domains = torch.multinomial(weights.to(device), 2 * count, replacement=True, generator=generator)
        latents = torch.randn(2 * count, LATENT_SIZE, generator=generator, device=device, dtype=torch.float32)
        # `torch.distributions` wraps this function, but takes no generator.
        shares = torch._sample_dirichlet(latents.new_full((count, 1, 2), _BLEND_CONCENTRATION), generator)
        mapping = self.mapping

        def blend(shares: Array, latents: Array, domains: Array) -> Array:
            return (shares @ mapping.forward(latents, domains).reshape(count, 2, -1))[:, 0]

        if isinstance(mapping, DualModule) and mapping.suits_numpy(shares):
            return torch.from_numpy(blend(shares.numpy(), latents.numpy(), domains.numpy()))
        with self._full_precision(weights.device):
            return blend(shares.to(weights), latents.to(weights), domains.to(weights.device)).to(weights)

    def style_named(self, name: str) -> Tensor:
        """The typical style of one of `description.domains`."""
        names = self.description.domains
        index = next((n for n, known in enumerate(names) if known.casefold() == name.casefold()), None)
        if index is None:
            raise InputError(
                f"There is no style {name!r}. The names, all in {DESCRIPTION_FILE}, are {listing(names, 5)}."
            )
        # The mean over latents of typical length. The latent 0 would not do: `paper` maps it near 0 in every domain.
        axes = torch.eye(LATENT_SIZE).to(self.domain_weights) * LATENT_SIZE**0.5
        latents = torch.cat([axes, -axes])
        return self.mapping(latents, torch.full((len(latents),), index, device=latents.device)).mean(0)

    def style_of(self, reference: Any) -> Tensor:
        """The style of a reference image, or one for each image of a batch."""
        batch = unpack(reference)
        styles = torch.stack([self._read_style(to_unit(image.to(self.domain_weights.device))) for image in batch.rgb])
        return styles if getattr(reference, "ndim", 3) == 4 else styles[0]

    def source_of(self, images: Any) -> Tensor:
        """The stain that some images of one bag or slide share, to pass as `source`."""
        rgb = unpack(images).rgb
        if not len(rgb):
            raise InputError("A source needs at least one image.")
        with self._full_precision(rgb.device):
            return colour_moments(rgb).mean(0)

    def save_styles(self, styles: Tensor, path: str | os.PathLike[str]) -> None:
        """Write styles as JSON, marked as this translator's."""
        _STYLES_FORMAT.write(Path(path), _SavedStyles(self.description.checksum, torch.atleast_2d(styles).tolist()))

    def load_styles(self, path: str | os.PathLike[str]) -> Tensor:
        """Read what `save_styles` wrote, with one style to a row."""
        saved = _STYLES_FORMAT.read(Path(path))
        size = self.description.architecture.style_size
        if saved.translator != self.description.checksum or any(len(style) != size for style in saved.styles):
            raise InputError(f"{path} holds styles of another translator. Use the one that made them.")
        return self.domain_weights.new_tensor(saved.styles)

    def _read_style(self, image: Tensor) -> Tensor:
        # The encoder learned from small crops, so it reads those with the most tissue, and their styles are averaged.
        size = self.description.architecture.size
        image = F.pad(image, (0, max(0, size - image.shape[2]), 0, max(0, size - image.shape[1])), mode="replicate")
        steps = [max(size, side // 32) for side in image.shape[1:]]
        crops = image.unfold(1, size, steps[0]).unfold(2, size, steps[1]).flatten(1, 2).transpose(0, 1)
        tissue = colour_moments(crops, 2)[:, 3, 3]
        crops = crops[tissue >= 0.7 * tissue.max()]
        crops = crops[:: len(crops) // 64 + 1]
        # Per-domain heads need a domain: that of the training tile closest in colour.
        nearest = torch.cdist(colour_statistics(crops).flatten(1), self.tile_colours.flatten(1).float()).argmin(1)
        return self.encoder((crops * 2 - 1).to(self.domain_weights), self.tile_domains[nearest]).mean(0)

    @staticmethod
    def _full_precision(device: torch.device) -> Any:
        """Half precision would shift colours by several grey levels, and save no time on networks this small."""
        active = device.type != "meta" and torch.is_autocast_enabled(device.type)
        return torch.autocast(device.type, enabled=False) if active else nullcontext()


def checked_share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} must lie in 0 to 1, not {value}.")
    return float(value)
