"""A seeded sample of TCGA's diagnostic slides."""

from collections.abc import Sequence

from ..core.errors import InputError
from ..core.seeds import derive_seed
from ..slides.manifests import GdcFile, slide_name
from ..slides.settings import TilingSettings
from .gdc import list_diagnostic_slides
from .settings import TcgaSample

_OVERVIEW_SHARE, _BYTES_PER_PIXEL = 0.003, 1.0


def draw_candidates(sample: TcgaSample, seed: int, api_url: str) -> list[GdcFile]:
    """Every eligible slide in a seeded order: the first ones are the sample, and the rest its replacements."""
    files = list_diagnostic_slides(api_url, sample.projects, sample.excluded_projects)
    # Ordering by a hash of the id means that a later GDC release changes only the slides that it adds or removes.
    files = sorted(
        {slide_name(file.filename): file for file in files}.values(), key=lambda file: derive_seed(seed, file.id)
    )
    if len(files) < sample.slides:
        raise InputError(f"The GDC lists only {len(files)} such slides. Lower --slides, or allow more projects.")
    return files


def estimated_bytes(files: Sequence[GdcFile], settings: TilingSettings) -> float:
    """A rough figure: the index and the coarsest level, then the blocks under the tiles."""
    return sum(
        min(file.size, _OVERVIEW_SHARE * file.size + settings.tiles * settings.size**2 * _BYTES_PER_PIXEL)
        for file in files
    )
