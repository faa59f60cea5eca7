"""The one rule for ICC profiles: images and slides become sRGB as they are read, and all that we write is sRGB."""

import io
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageCms

_DATE_IN_HEADER = slice(24, 36)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An RGB or RGBA image as it looks. As in any viewer, a profile that cannot be read counts as none."""
    transform = _transform(profile, image.mode) if profile else None
    return image if transform is None else transform.apply(image)


@cache
def srgb_profile() -> bytes:
    """A profile to embed. Its date is fixed, so that a rerun writes the same bytes."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[_DATE_IN_HEADER] = np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes()
    return bytes(profile)


@lru_cache(8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where the profile is unusable, or is one of the many spellings of sRGB."""
    try:
        # Without its one-pixel cache, threads can share a transform.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, mode, flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    colours = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
    shown = np.asarray(transform.apply(Image.fromarray(colours).convert(mode)))[..., :3]
    return transform if np.abs(shown.astype(int) - colours).max() > 1 else None
