"""The Genomic Data Commons: its listing of TCGA slides, its manifests and its barcodes."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from ..data.columns import plain_name
from ..data.spreadsheet import read_columns
from ..data.web import PassingFault, get, with_retries
from ..errors import InputError, JobError
from ..jobs.files import write_bytes
from .cutting import SlideSource

API_URL = "https://api.gdc.cancer.gov"
_PAGE = 1000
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
        return SlideSource(slide_name(self.filename), location, self.size or None)


def slide_name(filename: str) -> str:
    """The file's name without its ending. For TCGA that is the barcode, without the id that follows it."""
    name = re.split(r"[/\\]", filename)[-1]
    return name.partition(".")[0] if _BARCODE.match(name) else re.sub(r"(?i)(\.ome)?\.\w+$", "", name)


def barcode_parts(slide: str) -> dict[str, str]:
    """The `site` and `patient` in a TCGA barcode. Both are empty for any other name."""
    match = _BARCODE.match(slide)
    return {"site": match[2] if match else "", "patient": match[1] if match else ""}


def list_diagnostic_slides(api_url: str, projects: Sequence[str], excluded: Sequence[str]) -> list[GdcFile]:
    """Every open diagnostic slide of TCGA, or of some of its projects, sorted by id."""
    conditions = {
        "cases.project.program.name": ["TCGA"],
        "experimental_strategy": ["Diagnostic Slide"],
        "data_format": ["SVS"],
        "access": ["open"],
    }

    def listed(chosen: Sequence[str]) -> dict[str, GdcFile]:
        wanted = conditions | ({"cases.project.project_id": list(chosen)} if chosen else {})
        return _all_pages(f"{api_url.rstrip('/')}/files", wanted)

    # One query for each project, so that a mistyped name is noticed and not silently ignored.
    names = {given: f"TCGA-{given.upper().removeprefix('TCGA-')}" for given in (*projects, *excluded)}
    by_project = {given: listed([name]) for given, name in names.items()}
    if empty := [given for given, files in by_project.items() if not files]:
        raise InputError(f"The GDC lists no diagnostic slides for the project {empty[0]!r}. Use names like TCGA-BRCA.")
    files = {key: file for given in projects for key, file in by_project[given].items()} if projects else listed([])
    return [files[key] for key in sorted(files) if not any(key in by_project[given] for given in excluded)]


def _all_pages(url: str, conditions: dict[str, list[str]]) -> dict[str, GdcFile]:
    content = [{"op": "in", "content": {"field": field, "value": value}} for field, value in conditions.items()]
    query = {"filters": json.dumps({"op": "and", "content": content}), "format": "JSON", "sort": "file_id:asc"}

    def page() -> tuple[list[GdcFile], int]:
        parameters: dict[str, Any] = {"fields": "file_id,file_name,file_size,md5sum", "size": _PAGE, "from": len(files)}
        with get(session, url, **query, **parameters) as reply:
            try:
                data = reply.json()["data"]
                hits = [
                    GdcFile(h["file_id"], h["file_name"], h.get("md5sum", ""), int(h["file_size"]))
                    for h in data["hits"]
                ]
                return hits, int(data["pagination"]["total"])
            except (KeyError, TypeError, ValueError) as error:
                raise PassingFault("its reply is not a GDC listing") from error

    files: list[GdcFile] = []
    with requests.Session() as session:
        while True:
            hits, total = with_retries(url, page)
            files += hits
            if len(files) >= total:
                return {file.id: file for file in files}
            if not hits:
                raise JobError(f"{url} ended its listing at {len(files)} of {total} files. Try again later.")


def read_manifest(path: Path) -> list[GdcFile]:
    def locate(header: list[str]) -> dict[str, int]:
        names = list(map(plain_name, header))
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
