"""The `compact` preset: a style is a measured stain, and the generator takes each image's own stain to it."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.arrays import as_tensor, logistic, quickest
from ..core.images import from_unit, to_unit
from .architecture import LATENT_SIZE, Architecture
from .density import Pixel, brightness_of
from .heads import Conditioned, ProjectionHead, beside, initialised
from .pixel_map import fit_curve, refocus, restain_pixel
from .stains import BANDS, MEAN, SPREADS, STAIN_SIZE, STEPS, TALLY_SHAPE, Stain, StainReader, tally_of

TALLY_SIZE = TALLY_SHAPE[0] * TALLY_SHAPE[1]
# Stains vary by less than the optimiser's steps would move them.
_VARIATION_GAIN = 0.1
# With this factor, the logistic of a normal latent is nearly uniform in 0 to 1.
_TO_UNIFORM = 1.7
# Scans are more often out of focus than oversharpened.
_SOFTEST, _SHARPEST = -1.3, 0.7
# Random styles are darker and richer than the open slides, as many scanners are, and their hue varies less by band.
_EMPHASIS = (1.0, 1.2, 1.0, 1.12, 0.8, 0.8, *(1.25, 0.5, 0.4) * (BANDS - 1))
# As logits: how far apart the bands lie says much about the tissue, its mean density less, and its mean colour least.
_FIRST_KEPT = (-3.0, 0.4, -0.85, -0.85, *(3.0,) * (STAIN_SIZE - SPREADS))


class CompactMapping(nn.Module):
    """From a latent and a domain to a style: the domain's measured stain, varied as stains vary within a domain.

    A style is a stain and three more numbers: how far to lean towards the image's own stain, sharpness, and restraint.
    """

    per_domain: Tensor
    emphasis: Tensor

    def __init__(self, domains: int) -> None:
        super().__init__()
        self.register_buffer("per_domain", torch.zeros(domains, STAIN_SIZE))
        self.register_buffer("emphasis", torch.tensor(_EMPHASIS), persistent=False)
        self.variation = nn.Parameter(_first_variation())

    def forward(self, latents: Tensor, domains: Tensor) -> Tensor:
        xp, arrays = quickest(self.per_domain, self.emphasis, self.variation, latents)
        per_domain, emphasis, variation, normal = arrays
        typical = emphasis * per_domain[beside(latents, domains) if xp is torch else domains.numpy()]
        changes = _VARIATION_GAIN * (normal @ variation)
        stains = typical + changes[:, :STAIN_SIZE] + changes[:, STAIN_SIZE:] * typical
        shares = logistic(_TO_UNIFORM * normal[:, :2])
        leaning, sharpness = shares[:, :1], _SOFTEST + (_SHARPEST - _SOFTEST) * shares[:, 1:]
        return as_tensor(xp.concatenate([stains, leaning, sharpness, xp.ones_like(leaning)], 1))


def _first_variation() -> Tensor:
    """It starts wide in tone and saturation, since scanners differ there by more than the tiles of a slide do."""
    added, scaled = 0.003 * torch.randn(2, LATENT_SIZE, STAIN_SIZE)
    added[2, MEAN + 1] += 0.08
    scaled[3, MEAN] += 0.25
    scaled[4 + BANDS, MEAN + 2] += 0.2
    scaled[3:5, STEPS::3] += 0.17
    scaled[5 : 4 + BANDS, STEPS::3] += 0.3 * torch.eye(BANDS - 1)
    return torch.cat([added, scaled], 1) / _VARIATION_GAIN


class CompactEncoder(nn.Module):
    """From an image in -1 to 1 to the style that reproduces its stain. It measures, and has nothing to learn."""

    def __init__(self) -> None:
        super().__init__()
        self.reader = StainReader()

    def forward(self, images: Tensor, domains: Tensor) -> Tensor:
        return self.style_of(tally_of(images * 0.5 + 0.5))

    def style_of(self, tallies: Tensor) -> Tensor:
        return exact_style(self.reader(tallies))


def exact_style(stains: Tensor) -> Tensor:
    """The style that gives these very stains, with nothing of an image's own."""
    return F.pad(stains, (0, 3))


class CompactGenerator(nn.Module):
    """Takes an image along the curve of `pixel_map`, from its own stain to a style's.

    Part of an image's colour is its tissue and not its stain. The generator learns how much of each measure to keep.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reader = StainReader()
        self.kept = nn.Parameter(torch.tensor(_FIRST_KEPT))

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        """Training crops in -1 to 1."""
        return self.restain(images * 0.5 + 0.5, styles, 1.0, None) * 2 - 1

    def restain(self, images: Tensor, styles: Tensor, strength: float, source: Tensor | None) -> Tensor:
        if suits_kernel(images) and not (torch.is_grad_enabled() and (styles.requires_grad or self.kept.requires_grad)):
            pixels = kernel_pixels(images)
            tallies = compiled().tally_of(pixels) if source is None else _tally_in(source).numpy(force=True)
            result = torch.from_numpy(compiled().restain(pixels, self.recipes(tallies, styles, strength)))
            return result if result.dtype == images.dtype else result.to(images.dtype)
        unit = to_unit(images)
        stains = self.reader(tally_of(unit) if source is None else _tally_in(source).to(unit))
        styles = styles.to(stains)
        present, wanted = (Stain.of(each[..., None, None].unbind(1)) for each in (stains, self.targets(stains, styles)))
        sharpness, restraint = styles[:, -2:, None, None].unbind(1)
        pixel = unit[:, 0], unit[:, 1], unit[:, 2]
        refocused = refocus(_around(brightness_of(pixel)), sharpness)
        restained = restain_pixel(fit_curve(present, wanted, restraint), strength, pixel, refocused)
        return from_unit(torch.stack(restained, 1), images.dtype)

    def targets(self, stains: Tensor, styles: Tensor) -> Tensor:
        """The stains that images of `stains` get under `styles`."""
        _, [own, style, kept] = quickest(stains, styles, self.kept.to(stains))
        wanted, leaning = style[:, :STAIN_SIZE], style[:, STAIN_SIZE:-2]
        return as_tensor(wanted + leaning * logistic(kept) * (own - wanted))

    def recipes(self, tallies: np.ndarray, styles: Tensor, strength: float) -> np.ndarray:
        """What the CPU kernel needs in order to restain the images that were tallied."""
        stains, styles = compiled().stains_of(tallies), styles.to("cpu", torch.float32)
        targets = self.targets(torch.from_numpy(stains), styles)
        return compiled().recipes_for(stains, targets.numpy(), styles.numpy()[:, -2:], strength)


def _around(planes: Tensor) -> list[Pixel]:
    """Each pixel's three rows of three. The edge repeats."""
    padded = F.pad(planes[:, None], (1, 1, 1, 1), mode="replicate")[:, 0]
    rows = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    return [(row[..., :-2], row[..., 1:-1], row[..., 2:]) for row in rows]


def suits_kernel(images: Tensor) -> bool:
    return images.is_cpu and not images.requires_grad and not torch.compiler.is_compiling() and images.numel() > 0


def kernel_pixels(images: Tensor) -> np.ndarray:
    return (images.float() if images.is_floating_point() else images).numpy()


@cache
def compiled() -> Any:
    """Numba is slow to import, and a GPU never needs it."""
    from . import kernel

    return kernel


def tallies_of(images: Tensor) -> Tensor:
    """The tally of each NCHW image, by the quicker way."""
    if suits_kernel(images):
        return torch.from_numpy(compiled().tally_of(kernel_pixels(images))).float()
    return tally_of(to_unit(images))


def _tally_in(source: Tensor) -> Tensor:
    return source[:TALLY_SIZE].reshape(1, *TALLY_SHAPE)


class ColourTrunk(nn.Module):
    """Pools what single pixels and their neighbours look like. It is blind to the tissue's layout."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.features = 2 * hidden
        self.per_pixel = nn.Sequential(
            nn.Linear(4, hidden // 2), nn.LeakyReLU(0.2), nn.Linear(hidden // 2, hidden // 2)
        )
        self.pooled = nn.Sequential(
            nn.Linear(hidden // 2 + 13, self.features), nn.LeakyReLU(0.2),
            nn.Linear(self.features, self.features), nn.LeakyReLU(0.2),
        )  # fmt: skip

    def forward(self, images: Tensor) -> Tensor:
        pixels = images[:, :, :-1:2, :-1:2]
        across, down = images[:, :, :-1:2, 1::2] - pixels, images[:, :, 1::2, :-1:2] - pixels
        edges = (across.abs() + down.abs()).mean(1).flatten(1).unsqueeze(2)
        colours = pixels.flatten(2).mT
        mean = colours.mean(1, keepdim=True)
        centred = colours - mean
        covariance = (centred.mT @ centred).flatten(1) / colours.shape[1]
        contrast = (covariance[:, ::4].mean(1, keepdim=True) + 1e-3).sqrt()
        learned = F.leaky_relu(self.per_pixel(2 * torch.cat([colours, edges], 2)), 0.2).mean(1)
        summary = [learned, 2 * mean.flatten(1), 4 * covariance / contrast, 4 * edges.mean(1) / contrast - 3]
        return self.pooled(torch.cat(summary, 1))


def hidden_size(shape: Architecture) -> int:
    return max(2, round(64 * shape.width))


def build_generator(shape: Architecture) -> CompactGenerator:
    return CompactGenerator()


def build_mapping(shape: Architecture, domains: int) -> CompactMapping:
    return CompactMapping(domains)


def build_encoder(shape: Architecture, domains: int) -> CompactEncoder:
    return CompactEncoder()


def build_discriminator(shape: Architecture, domains: int) -> Conditioned:
    trunk = ColourTrunk(hidden_size(shape))
    return initialised(Conditioned(trunk, ProjectionHead(domains, trunk.features)))
