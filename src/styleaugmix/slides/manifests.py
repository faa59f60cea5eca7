"""The manifests and barcodes of the Genomic Data Commons."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.files import write_bytes
from ..data.columns import plain_name
from ..data.sources.spreadsheet import read_columns
from .digests import listed_digest
from .slide import SlideSource

API_URL = "https://api.gdc.cancer.gov"
# The portal's manifests and the API's tables name their columns differently.
_API_NAMES = {"file_id": "id", "file_name": "filename", "file_size": "size", "md5sum": "md5"}
_BARCODE = re.compile(r"((TCGA-\w{2})-\w{4})-")


@dataclass(frozen=True)
class GdcFile:
    id: str
    filename: str
    md5: str
    size: int

    def source(self, data_url: str) -> SlideSource:
        """`data_url` is the API, or a template with `{id}` and perhaps `{filename}`."""
        template = data_url if "{id}" in data_url else f"{data_url.rstrip('/')}/data/{{id}}"
        location = template.replace("{id}", self.id).replace("{filename}", self.filename)
        digest = listed_digest(self.size, self.filename, self.md5 or self.id)
        return SlideSource(slide_name(self.filename), location, self.size or None, digest, qualifier=self.id)


def slide_name(filename: str) -> str:
    """The file's name without its ending. For TCGA that is the barcode, without the id that follows it."""
    name = re.split(r"[/\\]", filename)[-1]
    stem = name.partition(".")[0] if _BARCODE.match(name) else re.sub(r"(?i)(\.ome)?\.\w+$", "", name)
    # It will name files, which must not be hidden, and stand in tables, which hold only valid text.
    return stem.lstrip(".").encode(errors="replace").decode().replace("?", "_") or "slide"


def barcode_parts(slide: str) -> dict[str, str]:
    """The `site` and `patient` in a TCGA barcode. Both are empty for any other name."""
    match = _BARCODE.match(slide)
    return {"site": match[2] if match else "", "patient": match[1] if match else ""}


def read_manifest(path: Path) -> list[GdcFile]:
    def locate(header: list[str]) -> dict[str, int]:
        names = [_API_NAMES.get(name, name) for name in map(plain_name, header)]
        if not {"id", "filename"} <= set(names):
            raise InputError(f"{path} is not a GDC manifest: it needs the columns id and filename.")
        return {name: names.index(name) for name in ("id", "filename", "md5", "size") if name in names}

    texts, lines = read_columns(path, ["filename"], locate)
    files = []
    for line, *cells in zip(lines, *(column.to_pylist() for column in texts.values()), strict=True):
        row = dict(zip(texts, map(str.strip, cells), strict=True))
        if not re.fullmatch(r"[\w-]+", row["id"]) or not row["filename"]:
            raise InputError(f"Row {line} of {path} lacks a file id or a file name. Fill it in, or remove the row.")
        size = row.get("size", "")  # a spreadsheet may have rounded it, and then the server is asked instead
        files.append(GdcFile(row["id"], row["filename"], row.get("md5", ""), int(size) if size.isdigit() else 0))
    return files


def write_manifest(path: Path, files: Sequence[GdcFile]) -> None:
    rows = [f"{file.id}\t{file.filename}\t{file.md5}\t{file.size}\treleased\n" for file in files]
    write_bytes(path, "".join(["id\tfilename\tmd5\tsize\tstate\n", *rows]).encode())
