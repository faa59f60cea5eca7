"""Which column of a user's table plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ..core.errors import InputError, listing
from ..core.settings import about

# Earlier names win where a table has several.
USUAL_NAMES = {
    "image": ("path", "image_path", "file_path", "filepath", "image", "img", "file_name", "filename", "file",
              "image_bytes"),
    "label": ("label", "class", "target", "tumor", "tumour", "diagnosis"),
    "domain": ("domain", "hospital", "center", "centre", "site"),
    "patient": ("patient", "patient_id", "case", "case_id"),
    "slide": ("slide", "slide_id", "wsi"),
    "split": ("split",),
    "mpp": ("mpp",),
    "x": ("x",),
    "y": ("y",),
    "stain": (),
}  # fmt: skip


def _column(role: str, what: str) -> Meta:
    return about(f"The column with the {what}, if it has no usual name.", flag=f"--{role}-column")


@dataclass(frozen=True)
class Columns:
    """Names for the columns that are not called by a usual name. Case and spacing do not matter."""

    image: Annotated[str | None, _column("image", "image or its path")] = None
    label: Annotated[str | None, _column("label", "label")] = None
    domain: Annotated[str | None, _column("domain", "hospital")] = None
    patient: Annotated[str | None, _column("patient", "patient")] = None
    slide: Annotated[str | None, _column("slide", "slide")] = None
    split: Annotated[str | None, _column("split", "split")] = None
    mpp: Annotated[str | None, _column("mpp", "microns per pixel")] = None
    stain: str | None = None
    """The column whose values are a translator's domains."""
    folders: Annotated[str | None, about("The role of each level in a folder of images, such as domain/label.")] = None

    def names_for(self, role: str) -> tuple[str, ...]:
        chosen = getattr(self, role, None)
        return (plain_name(chosen),) if chosen else USUAL_NAMES[role]

    def locate(self, header: Sequence[str], source: object) -> dict[str, int]:
        """The position in `header` of each role that it has."""
        names = [plain_name(name) for name in header]
        positions = {}
        for role in USUAL_NAMES:
            name = next((name for name in self.names_for(role) if name in names), None)
            if name is None and (role == "image" or getattr(self, role, None)):
                raise InputError(
                    f"{source} has no {role} column called {' or '.join(self.names_for(role)[:5])}. Its columns "
                    f"are {listing(header)}. Name the right one with --{role}-column."
                )
            if name is not None and names.count(name) > 1:
                raise InputError(f"{source} has two columns called {name!r}. Rename or remove one.")
            if name is not None:
                positions[role] = names.index(name)
        return positions


@dataclass(frozen=True)
class Reading:
    """How a source was understood."""

    used: Mapping[str, str] = field(default_factory=dict)
    """Where each role came from, in words."""
    ignored: tuple[str, ...] = ()
    """The columns that play no role."""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """For each role that could be read in two ways, the question. It stops only a job that needs that role."""
    columns: Columns = Columns()
    """The columns and folder levels that were used, by name."""


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
