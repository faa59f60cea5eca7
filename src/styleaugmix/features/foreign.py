"""What the feature files of TRIDENT, CLAM and STAMP say about themselves."""

from typing import Any

import numpy as np

from .description import FeatureDescription

# TRIDENT records magnifications only, and takes 10x for 1 µm/px.
MPP_AT_1X = 10
STAMP_DATASETS = ("feats", "patch_embeddings")


def plain_attributes(node: Any) -> dict[str, Any]:
    """The attributes of an HDF5 file or dataset as Python's own types. TRIDENT writes a missing one as None."""
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in node.attrs.items()}
    values = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
    return {name: value for name, value in values.items() if not (isinstance(value, str) and value == "None")}


def foreign_description(file: Any, dataset: str) -> FeatureDescription:
    """CLAM's files, which have no attributes, give only their width."""
    width = file[dataset].shape[1]
    if dataset in STAMP_DATASETS:
        about = plain_attributes(file)
        size, microns = int(about.get("tile_size_px", 224)), about.get("tile_size_um", about.get("tile_size"))
        return FeatureDescription(width, _text(about.get("extractor")), size=size, mpp=microns and microns / size)
    tiles = plain_attributes(file["coords"]) if "coords" in file else {}
    side, magnification = tiles.get("patch_size"), tiles.get("target_magnification")
    return FeatureDescription(
        width,
        _text(plain_attributes(file[dataset]).get("encoder")),
        size=side and int(side),
        mpp=magnification and MPP_AT_1X / float(magnification),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)
