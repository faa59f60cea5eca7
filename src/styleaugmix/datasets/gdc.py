"""The Genomic Data Commons' listing of TCGA slides."""

import json
from collections.abc import Sequence
from typing import Any

import requests

from ..core.errors import InputError, JobError
from ..runtime.web import PassingFault, get, with_retries
from ..slides.manifests import GdcFile

_PAGE = 1000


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
