"""The one pipeline: two warped views of each image, each recoloured on its own."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ..core.errors import InputError
from ..core.images import Batch, unpack
from ..core.randomness import rank_generator
from .annotations import Coordinates, Masks, annotation_of
from .geometry import draw_warps, for_each, warp_images
from .samples import image_places, is_nested, is_tv, leaves_of, rebuilt


class Views(nn.Module):
    """Makes two views of a sample. `StyleAugMix` documents the rest, and is this with restaining.

    Args:
        change: From NCHW images to recoloured ones. Without it, the views are only warped.
    """

    def __init__(
        self, change: Callable[[Tensor], Tensor] | None = None, shared_warp: bool | None = None, crop: int | None = None
    ) -> None:
        super().__init__()
        if crop is not None and crop < 1:
            raise InputError(f"crop must be at least 1, not {crop}.")
        self.change, self.shared_warp, self.crop = change, shared_warp, crop and int(crop)

    def forward(
        self, images: Any, *rest: Any, masks: Any = None, generator: Generator | None = None
    ) -> tuple[Any, Any]:
        """Make the two views.

        Args:
            images: An image, a batch, or a sample in nested tuples, lists and dicts.
            *rest: More of the sample, such as masks, boxes or labels.
            masks: Masks laid out as the images, channels optional. Each view is then an `(images, masks)` pair.
            generator: The source of random draws, in place of PyTorch's own.

        Returns:
            Two samples, each with the structure and the types of the one that was given.
        """
        rest = rest if masks is None else (*rest, masks)
        sample = (images, *rest) if any(part is not None for part in rest) else images
        if not self.training:
            return sample, sample
        leaves = list(leaves_of(sample))
        # What follows the image as an argument belongs to it, even if it is a mask in colour.
        image_is_first = not is_nested(images) and not any(is_tv(leaf, "Image") for leaf in leaves)
        batches = {place: unpack(leaves[place]) for place in ([0] if image_is_first else image_places(sample, leaves))}
        main = next(iter(batches.values()))
        found = {place: annotation_of(leaf, main) for place, leaf in enumerate(leaves) if place not in batches}
        annotations = {place: annotation for place, annotation in found.items() if annotation}

        generator = rank_generator(generator)
        warps = self._draw(batches.values(), annotations.values(), generator)
        first, second = leaves, list(leaves)
        for place, batch in batches.items():
            first[place], second[place] = self._views_of(batch, warps, generator)
        for place, annotation in annotations.items():
            first[place], second[place] = annotation.views(*warps, self.crop)
        return rebuilt(sample, iter(first)), rebuilt(sample, iter(second))

    def recolour(self, rgb: Tensor, generator: Generator | None = None) -> Tensor:
        """The step after the warp, for NCHW images."""
        return self.change(rgb) if self.change else rgb

    def _draw(
        self, batches: Collection[Batch], annotations: Collection[Masks | Coordinates], generator: Generator | None
    ) -> tuple[Tensor, Tensor]:
        """Each view's warps: one for each image of a batch, or one for all where the sample does not pair them up."""
        images = [batch.rgb for batch in batches]
        sizes = [*(rgb.shape[2:] for rgb in images), *(annotation.size for annotation in annotations)]
        if self.crop and self.crop > min(min(size) for size in sizes):
            raise InputError(f"A crop of {self.crop} px is larger than the images. Give a smaller one.")
        masks = [annotation.planes for annotation in annotations if isinstance(annotation, Masks)]
        has_coordinates = len(masks) < len(annotations)
        count = images[0].shape[0]
        paired = all(each.shape[0] == count for each in images + masks) and not (1 < count == len(masks))
        count = count if paired and not has_coordinates else 1
        shared = bool(annotations) if self.shared_warp is None else self.shared_warp
        square = all(height == width for height, width in sizes)
        warps = draw_warps(
            count * (1 if shared else 2), images[0].device, generator, square=square, inside=has_coordinates
        )
        return (warps, warps) if shared else (warps[:count], warps[count:])

    def _views_of(self, batch: Batch, warps: tuple[Tensor, Tensor], generator: Generator | None) -> list[Any]:
        count = batch.rgb.shape[0]
        both = torch.cat([for_each(own, count) for own in warps])
        rgb = self.recolour(warp_images(batch.rgb, both, self.crop), generator)
        alpha = None if batch.alpha is None else warp_images(batch.alpha, both, self.crop)
        halves = (slice(count), slice(count, None))
        return [Batch(rgb, None if alpha is None else alpha[own], batch.original).restore(rgb[own]) for own in halves]
