"""A trained StarGAN v2, whichever its preset."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Generator, Tensor, nn

from ..core.arrays import as_tensor, logistic, quickest
from ..core.errors import InputError, listing
from ..core.images import Images, unpack
from ..core.randomness import rank_generator
from ..core.records import Format
from ..core.tensors import digest, load_weights, save_tensors
from . import version_1
from .architecture import LATENT_SIZE
from .compact import TALLY_SIZE, CompactEncoder, CompactMapping, exact_style, tallies_of
from .description import TRANSLATOR_FORMAT, Description
from .locations import DEFAULT_FOLDER, DESCRIPTION_FILE, WEIGHTS_FILE, translator_folder
from .references import encoded_style
from .stains import holds_tissue

# The logistic of this many normal latents is close to Beta(0.4, 0.4), so most blends lie near one real stain.
_BLEND_SHARPNESS = 3.6


@dataclass(frozen=True)
class _SavedStyles:
    translator: str
    styles: Annotated[list[list[float]], Meta(min_length=1)]


_STYLES_FORMAT = Format("styles", _SavedStyles)


class Translator(nn.Module):
    """Restains images to given styles. Get one from `Translator.load` or `train_translator`.

    Args:
        description: Its architecture and domains, and what it learned from.

    Example:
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
        self.generator = shape.networks.build_generator(shape)
        self.mapping = shape.networks.build_mapping(shape, domains)
        self.encoder = shape.networks.build_encoder(shape, domains)
        self.register_buffer("domain_weights", torch.full((domains,), 1 / domains))
        self.register_buffer("tile_colours", torch.zeros(description.colour_tiles, 4, 3))
        self.register_buffer("tile_domains", torch.zeros(description.colour_tiles, dtype=torch.int64))
        self.requires_grad_(False)
        self._is_shipped = False

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Translator | None" = None) -> "Translator":
        """Open a translator.

        Args:
            source: A folder or a Hugging Face repo id. A `Translator` is returned as it is. Default: the shipped one.
        """
        if isinstance(source, Translator):
            return source
        folder = translator_folder(source)
        description = TRANSLATOR_FORMAT.read(folder / DESCRIPTION_FILE)
        # A full network is too large to fill with random numbers first; a colour map is quicker filled.
        device = nullcontext() if description.architecture.traits.per_pixel else torch.device("meta")
        with torch.random.fork_rng([]), device:
            translator = cls(description)
        load_weights(translator, folder / WEIGHTS_FILE, description.checksum)
        translator._is_shipped = folder == DEFAULT_FOLDER
        return translator.requires_grad_(False).eval()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights and their description, which is all that `load` needs.

        Args:
            folder: Where the two files go.
        """
        weights = self.state_dict()
        self.description = replace(self.description, checksum=digest(weights))
        save_tensors(Path(folder, WEIGHTS_FILE), weights)
        TRANSLATOR_FORMAT.write(Path(folder, DESCRIPTION_FILE), self.description)

    def forward(self, images: Images, styles: Tensor, *, source: Any = None, strength: float = 1.0) -> Images:
        """Restain images to styles.

        Args:
            images: An RGB image or a batch, of any type that `Restain` takes.
            styles: One style for all images, or one for each.
            source: Fixes the source stain, so that every tile of a bag or slide gets the same colour map. It is
                images of that slide, or what `source_of` made of them.
            strength: Blends from the input (0) to the restained image (1).

        Returns:
            The images, with the type, dtype, size and device that they had.
        """
        batch = unpack(images)
        styles = self.checked_styles(styles, batch.rgb.shape[0])
        strength = checked_share("strength", strength)
        return batch.restore(self.restain(batch.rgb, styles, strength, self.checked_source(source)))

    def restain(self, rgb: Tensor, styles: Tensor, strength: float = 1.0, source: Tensor | None = None) -> Tensor:
        """`forward` without its checks.

        Args:
            rgb: NCHW images with three channels.
            styles: One for each image.
            strength: Blends from the input (0) to the restained image (1).
            source: What `source_of` gave.
        """
        if strength == 0 or rgb.shape[0] == 0:
            return rgb.clone()
        generator = version_1.shipped_generator() if self._is_former(styles.shape[1]) else self.generator
        with self._full_precision(rgb.device) if self.description.architecture.traits.per_pixel else nullcontext():
            return generator.restain(rgb, styles, strength, source)

    def checked_styles(self, styles: Tensor, count: int) -> Tensor:
        """Styles as `restain` takes them, or an `InputError`.

        Args:
            styles: One style, or one for each image.
            count: The number of images.
        """
        shape = tuple(getattr(styles, "shape", ()))
        size = shape[-1] if shape and self._is_former(shape[-1]) else self.description.architecture.style_size
        if not isinstance(styles, Tensor) or shape not in ((size,), (1, size), (count, size)):
            raise InputError(
                f"Styles must be a tensor of shape ({size},), or ({count}, {size}) for one to each image, not "
                f"{shape}. Get them from this translator's sample_styles or style_of."
            )
        if not styles.isfinite().all():
            raise InputError("The styles hold NaN or infinity. Get them from sample_styles or style_of.")
        return styles.to(self.domain_weights).expand(count, size)

    def checked_source(self, source: Any) -> Tensor | None:
        """A source as `restain` takes it, or an `InputError`.

        Args:
            source: Images, what `source_of` gave, or None.
        """
        if not isinstance(source, Tensor) or source.ndim > 2:
            return None if source is None else self.source_of(source)
        is_former = source.shape == (4, 4) and not isinstance(self.encoder, CompactEncoder)
        if source.shape != (TALLY_SIZE + 16,) and not is_former:
            raise InputError(f"A source of shape {tuple(source.shape)} is not from source_of. Call that again.")
        return source

    def sample_styles(self, count: int, *, generator: Generator | None = None) -> Tensor:
        """Draw random styles, each a blend of two from random domains.

        Args:
            count: How many.
            generator: The source of random draws, in place of PyTorch's own.

        Returns:
            One style to a row.
        """
        weights, generator = self.domain_weights, rank_generator(generator)
        if count < 1:
            return weights.new_empty(0, self.description.architecture.style_size)
        how: Any = {"generator": generator} if generator else {}
        device = weights.device if generator is None else generator.device
        places = torch.rand(2 * count, device=device, dtype=torch.float32, **how).to(weights.device)
        normal = torch.randn(2 * count, LATENT_SIZE + 1, device=device, dtype=torch.float32, **how).to(weights)
        xp, [shares, ends] = quickest(places, weights.cumsum(0, dtype=torch.float32))
        domains = as_tensor(xp.searchsorted(ends, shares * ends[-1]))
        with self._full_precision(weights.device):
            _, [pairs, draws] = quickest(self.mapping(normal[:, 1:], domains).to(weights), normal)
        first, second = pairs[:count], pairs[count:]
        return as_tensor(first + logistic(_BLEND_SHARPNESS * draws[:count, :1]) * (second - first))

    def style_named(self, name: str) -> Tensor:
        """The typical style of a domain.

        Args:
            name: One of `description.domains`, in any case.
        """
        names = self.description.domains
        index = next((n for n, known in enumerate(names) if known.casefold() == name.casefold()), None)
        if index is None:
            raise InputError(
                f"There is no style {name!r}. The names, all in {DESCRIPTION_FILE}, are {listing(names, 5)}."
            )
        if isinstance(self.mapping, CompactMapping):
            return exact_style(self.mapping.per_domain[index])
        # The mean over latents of typical length. The latent 0 would not do: `paper` maps it near 0 in every domain.
        axes = torch.eye(LATENT_SIZE).to(self.domain_weights) * LATENT_SIZE**0.5
        latents = torch.cat([axes, -axes])
        return self.mapping(latents, torch.full((len(latents),), index, device=latents.device)).mean(0)

    def style_of(self, reference: Any, *, pooled: bool = False) -> Tensor:
        """Read the style of a reference. One that holds no tissue is refused.

        Args:
            reference: An image, or a batch of them. A blank tile among others gets the stain of ordinary H&E.
            pooled: Whether a batch is tiles of one slide, which give one style together.

        Returns:
            One style, or one for each image of a batch that is not pooled.
        """
        batch = unpack(reference)
        tallies = self._tallies(batch.rgb, "reference")
        tallies = tallies.sum(0, keepdim=True) if pooled else tallies
        if not holds_tissue(tallies).any():
            raise InputError("The reference is blank: it holds no stained tissue. Choose an image that shows some.")
        if isinstance(self.encoder, CompactEncoder):
            styles = self.encoder.style_of(tallies).to(self.domain_weights)
        else:
            styles = torch.stack([encoded_style(self, image) for image in batch.rgb])
        return styles if batch.is_batch and not pooled else styles.mean(0)

    def source_of(self, images: Any) -> Tensor:
        """Read the stain that the tiles of one bag or slide share.

        Args:
            images: Some of those tiles.

        Returns:
            A tensor to pass as `source`. The mean of several describes their images together.
        """
        rgb = unpack(images).rgb
        tallies = self._tallies(rgb, "source")
        with self._full_precision(rgb.device):
            return torch.cat([tallies.flatten(1), version_1.colour_moments(rgb).flatten(1)], 1).mean(0)

    def save_styles(self, styles: Tensor, path: str | os.PathLike[str]) -> None:
        """Write styles as JSON, marked as this translator's.

        Args:
            styles: One style, or one to a row.
            path: The file to write.
        """
        saved = _SavedStyles(self._owner_of(styles.shape[-1]) or "", torch.atleast_2d(styles).tolist())
        _STYLES_FORMAT.write(Path(path), saved)

    def load_styles(self, path: str | os.PathLike[str]) -> Tensor:
        """Read saved styles. Those of another translator are refused.

        Args:
            path: A file that `save_styles` wrote.

        Returns:
            One style to a row.
        """
        saved = _STYLES_FORMAT.read(Path(path))
        sizes = set(map(len, saved.styles))
        if len(sizes) > 1 or saved.translator != self._owner_of(sizes.pop()):
            raise InputError(f"{path} holds styles of another translator. Use the one that made them.")
        return self.domain_weights.new_tensor(saved.styles)

    def _is_former(self, style_size: int) -> bool:
        """Whether styles of this size are those of the shipped translator of format version 1."""
        return self._is_shipped and style_size == version_1.STYLE_SIZE

    def _owner_of(self, style_size: int) -> str | None:
        if self._is_former(style_size):
            return version_1.SHIPPED_CHECKSUM
        return self.description.checksum if style_size == self.description.architecture.style_size else None

    @staticmethod
    def _tallies(rgb: Tensor, role: str) -> Tensor:
        if not len(rgb):
            raise InputError(f"A {role} needs at least one image.")
        return tallies_of(rgb)

    @staticmethod
    def _full_precision(device: torch.device) -> Any:
        """Half precision would shift colours by several grey levels, and save no time on networks this small."""
        active = device.type != "meta" and torch.is_autocast_enabled(device.type)
        return torch.autocast(device.type, enabled=False) if active else nullcontext()


def checked_share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} must lie in 0 to 1, not {value}.")
    return float(value)
