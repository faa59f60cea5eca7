"""From feature files and a table of slides to bags."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from ..core.errors import InputError, listing
from ..core.files import Location
from ..data.columns import Columns, Known, Reading
from ..data.sources.listing import list_files
from ..data.sources.spreadsheet import read_roles
from ..data.stores import Store
from ..data.values import Category, slide_key
from ..runtime.folder import command_of
from ..slides.manifests import barcode_parts, slide_name
from .bags import Bags, BagStore
from .files import FeatureFile

_SUFFIXES = frozenset({".h5", ".hdf5"})
_USUAL_PLACES = ("*.h5", "h5_files/*.h5", "features_*/*.h5", "*x_*px_*/features_*/*.h5")
_ROLES = ("slide", "label", "domain", "patient", "split")
_MOST_NAMED = 20

Cells = Mapping[str, pa.ChunkedArray]


def are_features(data: object, expected: bool = False) -> bool:
    """Whether DATA is .h5 files, or a folder of features.

    Unless they are `expected`, it looks only where the tools put them: a full search of a million patches is slow.
    """

    def holds_features(folder: Path) -> bool:
        found = (file for place in _USUAL_PLACES for file in folder.glob(place))
        for file in (folder / name for name in list_files(folder, _SUFFIXES)) if expected else found:
            with suppress(InputError):  # it may be another program's, as a Keras model is
                if FeatureFile.open(file):
                    return True
        return command_of(folder) == "embed"

    paths = _named(data)
    return bool(paths) and all(holds_features(p) if p.is_dir() else p.suffix.lower() in _SUFFIXES for p in paths)


def read_bags(data: object, labels: Location | None, columns: Columns | None, known: Known) -> Bags:
    """A row for each feature file, with what the table `labels` says of its slide.

    The table may list a slide many times, as one of patches does, provided that those rows agree.
    """
    files, columns = _feature_files(_named(data)), columns or Columns()
    notes: list[str] = []
    if labels is None:
        texts, reading = {"slide": pa.chunked_array([distinct_names(files)])}, Reading()
    else:
        if not Path(labels).is_file():
            raise InputError(f"{labels} is not a file. Give --labels a CSV or .xlsx table of slides.")
        roles, _ = read_roles(Path(labels), columns, known, key="slide")
        texts = _one_row_each({role: roles.texts[role] for role in _ROLES if role in roles.texts}, labels)
        files, texts, notes = _matched(files, texts, labels)
        reading = roles.reading(columns)
    _check_alike(files)
    patients = [barcode_parts(slide.upper())["patient"] for slide in texts["slide"].to_pylist()]
    if any(patients) and not ("patient" in texts or "patient" in reading.doubts or columns.patient):
        texts["patient"] = pa.chunked_array([patients])
        reading = replace(reading, used={**reading.used, "patient": "the slides' TCGA barcodes"})
    reading = replace(reading, used={role: origin for role, origin in reading.used.items() if role in _ROLES})
    return cast(Bags, Bags.of(cast(Store, BagStore(files, tuple(notes))), texts, reading))


def _named(data: object) -> list[Path]:
    given = [data] if isinstance(data, str | os.PathLike) else data if isinstance(data, list | tuple) else []
    return [Path(path) for path in given]


def _feature_files(paths: Sequence[Path]) -> list[FeatureFile]:
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            found += [path / name for name in list_files(path, _SUFFIXES, made_by=("embed",))]
        elif path.suffix.lower() in _SUFFIXES:
            found.append(path)
    distinct = dict.fromkeys(Path(os.path.abspath(path)) for path in found)
    if not (files := [file for path in distinct if (file := FeatureFile.open(path))]):
        raise InputError(
            f"There are no .h5 files of features in {listing(paths, 3) or 'that data'}. Make them with `styleaugmix "
            "embed`, or give those of TRIDENT, CLAM or STAMP. Coordinate files and .pt files will not do."
        )
    return files


def _check_alike(files: Sequence[FeatureFile]) -> None:
    first = next((file for file in files if file.description.tile_um), files[0])
    for file in files:
        if difference := file.description.differs_in(first.description):
            raise InputError(
                f"These features cannot go into one model, since they differ in {difference}: {first.path} has "
                f"{first.description}, and {file.path} has {file.description}. Embed all slides in one way."
            )


def distinct_names(files: Sequence[FeatureFile]) -> list[str]:
    """Files of one name are told apart by their folders."""
    places = _by_key(files)
    return [
        f"{file.path.stem}-{file.path.parent.name}" if len(places[slide_key(file.path.stem)]) > 1 else file.path.stem
        for file in files
    ]


def _by_key(files: Sequence[FeatureFile]) -> dict[str, list[int]]:
    """The files that each spelling of a slide's name could mean."""
    places = defaultdict(list)
    for number, file in enumerate(files):
        for key in {*_spellings(file.path.stem), slide_key(f"{file.path.stem}-{file.path.parent.name}")}:
            places[key].append(number)
    return places


def _spellings(slide: str) -> list[str]:
    """With its folders or without, and a TCGA barcode with the id that follows it or without."""
    key = slide_key(slide)
    return [slide_key(safe_name(key)), slide_key(slide_name(f"{key.upper()}.h5"))]


def safe_name(slide: str) -> str:
    """A slide's id as the name of its file."""
    return "".join("_" if letter in '<>:"/\\|?*' or letter < " " else letter for letter in slide).lstrip(".") or "_"


def _one_row_each(texts: Cells, source: Location) -> dict[str, pa.ChunkedArray]:
    """A slide's id may recur at another hospital. Rows without one are dropped."""
    columns = {role: Category.of(cells, role) for role, cells in texts.items()}
    keys = np.stack([columns[role].codes for role in ("slide", "domain") if role in columns], 1)
    _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    named = columns["slide"].codes >= 0
    for role, column in columns.items():
        if len(odd := np.flatnonzero(named & (column.codes != column.codes[firsts][groups]))):
            values = column[np.array([firsts[groups[odd[0]]], odd[0]])].texts()
            raise InputError(
                f"In {source}, the slide {texts['slide'][int(odd[0])].as_py()!r} has two values for its {role}: "
                f"{values[0]!r} and {values[1]!r}. Give each slide one."
            )
    return {role: cells.take(np.sort(firsts[named[firsts]])) for role, cells in texts.items()}


def _matched(
    files: Sequence[FeatureFile], texts: Cells, source: Location
) -> tuple[list[FeatureFile], dict[str, pa.ChunkedArray], list[str]]:
    """The files, a row for each, which is empty if the table has none, and a note of the rows that have no file."""
    places, slides = _by_key(files), texts["slide"].to_pylist()
    hospitals = texts["domain"].to_pylist() if "domain" in texts else [""] * len(slides)
    uses = Counter(map(slide_key, slides))
    row_of: dict[int, int] = {}
    without_features = []
    for row, (slide, hospital) in enumerate(zip(slides, hospitals, strict=True)):
        found = next((places[key] for key in _spellings(slide) if key in places), [])
        if len(found) != 1 or uses[slide_key(slide)] > 1:
            found = places.get(slide_key(safe_name(f"{slide_key(slide)}-{hospital.strip()}")), found)
        if len(found) > 1:
            twins = [files[number] for number in found]
            _check_alike(twins)
            raise InputError(f"The slide {slide!r} has several files: {listing(f.path for f in twins)}. Keep one.")
        if not found:
            without_features.append(slide)
        elif row_of.setdefault(found[0], row) != row:
            raise InputError(
                f"In {source}, two rows mean {files[found[0]].path}, as when one slide is listed at two hospitals. "
                "Remove one or, if they are two slides, call their files SLIDE-HOSPITAL.h5."
            )
    if not row_of:
        raise InputError(
            f"No slide of {source} has a feature file. It lists {listing(slides, 3)}, and the files are "
            f"{listing((file.path.name for file in files), 3)}. Name the right column with --slide-column."
        )
    names, unlisted = distinct_names(files), [number for number in range(len(files)) if number not in row_of]
    added = {role: [""] * len(unlisted) for role in texts} | {"slide": [names[number] for number in unlisted]}
    rows = list(row_of.values())
    texts = {role: pa.chunked_array([cells.take(rows).to_pylist() + added[role]]) for role, cells in texts.items()}
    notes = [left_out("features", without_features)] if without_features else []
    return [files[number] for number in (*row_of, *unlisted)], texts, notes


def left_out(lack: str, slides: Sequence[str]) -> str:
    return f"Left out, since they have no {lack} ({len(slides):,}): {listing(slides, _MOST_NAMED)}."
