"""What the user says about a table's columns, and what was made of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ..core.settings import about

NO_COLUMN = "none"
"""Given as a column's name, it says that no column plays that role."""


def _column(role: str, what: str) -> Meta:
    return about(f"The column with the {what}, if that is not clear from its name.", flag=f"--{role}-column")


@dataclass(frozen=True)
class Columns:
    """How to read DATA, where its own names do not make that clear.

    Case and spacing do not matter in a column's name, and `"none"` says that no column plays that role.

    Args:
        image: The column with the image, its path or its id.
        label: The column with the label.
        domain: The column with the hospital.
        patient: The column with the patient.
        slide: The column with the slide.
        split: The column with the split.
        mpp: The column with the microns per pixel.
        stain: The column whose values are a translator's domains.
        folders: The role of each level in a folder of images, such as `"domain/label"`. `*` skips a level.
        images: The folder that holds the images which a table lists, at any depth.
        local_ids: Each hospital numbers its own patients and slides, so an id at two hospitals is two of them.

    Example:
        `sam.read_table("labels.xlsx", sam.Columns(label="grade", images="patches"))`
    """

    image: Annotated[str | None, _column("image", "image or its path")] = None
    label: Annotated[str | None, _column("label", "label")] = None
    domain: Annotated[str | None, _column("domain", "hospital")] = None
    patient: Annotated[str | None, _column("patient", "patient")] = None
    slide: Annotated[str | None, _column("slide", "slide")] = None
    split: Annotated[str | None, _column("split", "split")] = None
    mpp: Annotated[str | None, _column("mpp", "microns per pixel")] = None
    stain: str | None = None
    folders: Annotated[str | None, about("The role of each level in a folder of images, such as domain/label.")] = None
    images: Annotated[str | None, about("The folder that holds the images whose ids or paths a table lists.")] = None
    local_ids: Annotated[bool, about("Each hospital numbers its own patients and slides.")] = False


@dataclass(frozen=True)
class Known:
    """What a job already knows about its data. It settles what would be unclear, and yields to the user's flags."""

    columns: Columns | None = None
    """The columns that a run was trained with. Each is used if the source has it."""
    classes: Sequence[str] = ()
    domains: Sequence[object] = ()
    """Such as the one that is held out. None among them is ignored."""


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
    """The columns that were used, by name, for a run to remember."""


def plain_name(name: str) -> str:
    """A name in lower case, with one underscore between its words."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def squashed(name: str) -> str:
    """What `PatientID`, `patient_id` and `Patient ID` have in common."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def words_in(name: str) -> list[str]:
    """The runs of letters in a name, in lower case, also where only a capital divides them."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
