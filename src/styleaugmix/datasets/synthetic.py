"""A synthetic sample that looks like H&E, from simulated hospitals.

Colour comes from the Beer-Lambert law with each hospital's own stain vectors. No translator is involved.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates

from ..core.files import atomic
from ..data.decoding import encode

_FINE = 3  # nuclei are drawn this much larger, for smooth edges


@dataclass(frozen=True)
class Hospital:
    haematoxylin: tuple[float, float, float]
    """Optical density in red, green and blue, as is `eosin`."""
    eosin: tuple[float, float, float]
    glass: tuple[int, int, int]
    softness_px: float


HOSPITALS = {
    "rose": Hospital((0.85, 1.35, 0.75), (0.07, 0.62, 0.36), (246, 244, 243), 0.45),
    "coral": Hospital((0.75, 1.20, 0.75), (0.05, 0.55, 0.42), (243, 241, 238), 0.55),
    "violet": Hospital((1.55, 1.75, 0.55), (0.38, 1.20, 0.27), (226, 224, 230), 0.5),
}
UNSEEN_HOSPITAL = "violet"


def synthetic_patch(
    hospital: Hospital, tumour: bool, rng: np.random.Generator, size: int = 96, stain: float = 1.0
) -> np.ndarray:
    """Tumour has large, uneven, pale nuclei; normal tissue has small dark ones. Both have stroma and glass."""

    def noise(*sigma: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal((size, size)), sigma * (2 // len(sigma)), mode="wrap")
        return (field - field.mean()) / field.std()

    # Collagen is streaked noise, turned at random and bent into waves.
    y, x = np.mgrid[:size, :size] + 2.5 * np.stack([noise(7), noise(7)])
    angle = rng.uniform(0, np.pi)
    turned = [y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)]
    fibres = map_coordinates(noise(0.7, 5), turned, order=1, mode="grid-wrap")
    tissue = np.clip((noise(9) + 0.12 * fibres + rng.uniform(0.9, 2.6)) * 7, 0, 1)
    cellular = np.clip(noise(12) + rng.uniform(0.6, 1.6), 0, 1)

    nuclei = _nuclei(tissue * (0.06 + cellular), tumour, rng) * (1 + (0.28 if tumour else 0.12) * noise(0.7))
    cytoplasm = 0.75 + 0.13 * noise(1.0) + 0.1 * noise(4)
    eosin = tissue * (cellular * cytoplasm + (1 - cellular) * np.clip(0.85 + 0.35 * fibres, 0.05, None))
    haematoxylin = nuclei + tissue * (0.03 + 0.1 * cellular)
    density = haematoxylin[..., None] * hospital.haematoxylin * stain + eosin[..., None] * hospital.eosin
    light = gaussian_filter(np.exp(-density) * hospital.glass, (hospital.softness_px, hospital.softness_px, 0))
    return np.clip(light + rng.normal(0, 1.2, (size, size, 1)), 0, 255).astype(np.uint8)


def write_sample(path: Path, slides_per_hospital: int = 12, patches_per_slide: int = 40, size: int = 96) -> None:
    rng = np.random.default_rng(0)
    rows = []
    for name, hospital in HOSPITALS.items():
        for slide in range(slides_per_hospital):
            stain = rng.uniform(0.88, 1.12)
            for patch in range(patches_per_slide):
                tumour = patch % 2 == 1
                image = encode(synthetic_patch(hospital, tumour, rng, size, stain), compress_level=1)
                rows.append(
                    {
                        "image": image,
                        "label": "tumour" if tumour else "normal",
                        "hospital": name,
                        "slide": f"{name}-{slide}",
                    }
                )
    with atomic(path) as partial:
        pq.write_table(pa.Table.from_pylist(rows), partial)


def _nuclei(likelihood: np.ndarray, tumour: bool, rng: np.random.Generator) -> np.ndarray:
    size = len(likelihood)
    canvas = Image.new("F", (size * _FINE, size * _FINE))
    pen = ImageDraw.Draw(canvas)
    radius = rng.uniform(3.3, 4.6) if tumour else rng.uniform(2.3, 3.1)
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    pitch = radius * rng.uniform(2.3, 3.0)
    grid = np.mgrid[0:size:pitch, 0:size:pitch].reshape(2, -1).T  # type: ignore[misc]
    for y, x in np.clip(grid + rng.normal(0, 0.27 * pitch, grid.shape), 0, size - 1):
        if rng.random() < likelihood[int(y), int(x)]:
            stretch = rng.uniform(1, 1.4 if tumour else 1.2)
            outline = (stretch * np.cos(turn) + 1j * np.sin(turn) / stretch) * np.exp(1j * rng.uniform(0, np.pi))
            outline *= radius * rng.lognormal(0, 0.2 if tumour else 0.1) * rng.normal(1, 0.06, len(turn))
            points = (complex(x, y) + outline) * _FINE
            depth = rng.uniform(0.45, 0.8) if tumour else rng.uniform(0.8, 1.3)
            pen.polygon(list(zip(points.real, points.imag, strict=True)), depth, max(depth, 0.95))  # type: ignore[arg-type]
    return np.asarray(canvas.reduce(_FINE))
