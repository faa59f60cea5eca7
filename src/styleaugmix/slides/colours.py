"""From the samples that slides store to RGB on white glass."""

import numpy as np
from PIL import Image


def from_ycbcr(pixels: np.ndarray) -> np.ndarray:
    """For the full-range YCbCr of JPEG, which Aperio's JPEG 2000 uses too."""
    size = pixels.shape[1], pixels.shape[0]
    return np.asarray(Image.frombytes("YCbCr", size, pixels.tobytes()).convert("RGB"))


def looks_like_ycbcr(pixels: np.ndarray) -> bool:
    """Whether N x 3 pixels of a brightfield slide, which are said to be RGB, are a brightness and two chromas.

    In RGB, green varies most and glass is bright in all three. In YCbCr, the last two hardly leave the middle.
    """
    low, high = np.percentile(pixels, (2, 98), axis=0)
    spread = high - low
    brightest = np.median(pixels[pixels[:, 0] >= high[0]], axis=0)
    return bool(abs(brightest[1:] - 128).max() < 30 and spread[1] <= max(0.6 * spread[0], 10))


def on_white(pixels: np.ndarray, premultiplied: bool) -> np.ndarray:
    """RGBA as it looks on glass."""
    if pixels[..., 3].min() == 255:
        return pixels[..., :3]
    colour, alpha = pixels[..., :3].astype(np.float32), pixels[..., 3:] / np.float32(255)
    shown = (colour if premultiplied else colour * alpha) + 255 * (1 - alpha)
    return shown.clip(0, 255).round().astype(np.uint8)
