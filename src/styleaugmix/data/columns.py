"""Which column of a user's table plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import InputError, listing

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
    "stain": (),
}  # fmt: skip


@dataclass(frozen=True)
class Columns:
    """Names for the columns that are not called by a usual name. Case and spacing do not matter."""

    image: str | None = None
    label: str | None = None
    domain: str | None = None
    patient: str | None = None
    slide: str | None = None
    split: str | None = None
    mpp: str | None = None
    stain: str | None = None
    """The column whose values are a translator's domains."""
    folders: str | None = None
    """For folders of images, the role of each level, such as `domain/label`."""

    def names_for(self, role: str) -> tuple[str, ...]:
        chosen = getattr(self, role)
        return (plain_name(chosen),) if chosen else USUAL_NAMES[role]

    def locate(self, header: Sequence[str], source: object) -> dict[str, int]:
        """The position in `header` of each role that it has."""
        names = [plain_name(name) for name in header]
        positions = {}
        for role in USUAL_NAMES:
            name = next((name for name in self.names_for(role) if name in names), None)
            if name is None and (role == "image" or getattr(self, role)):
                raise InputError(
                    f"{source} has no {role} column called {' or '.join(self.names_for(role)[:5])}. Its columns "
                    f"are {listing(header)}. Name the right one with --{role}-column."
                )
            if name is not None and names.count(name) > 1:
                raise InputError(f"{source} has two columns called {name!r}. Rename or remove one.")
            if name is not None:
                positions[role] = names.index(name)
        return positions


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
