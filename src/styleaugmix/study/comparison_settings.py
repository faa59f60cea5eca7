"""The settings of a comparison, besides those of its runs."""

from dataclasses import dataclass
from typing import Annotated

from ..core.settings import about
from ..models.settings import ClassifierOptions, Count


@dataclass(frozen=True)
class ComparisonSettings:
    """What `compare` takes as keywords, besides the fields of `ClassifierSettings`."""

    seeds: Annotated[
        Count | None, about("Runs for each method, from `seed` upwards.", default="3, or 10 under wilds")
    ] = None
    each_domain: Annotated[bool, about("Hold out each hospital in turn, even if there is a test split.")] = False
    tune: Annotated[int, about("Trials of random search for each method, on the validation data.", ge=0)] = 0
    workers: Annotated[Count, about("Runs at once, in local processes.")] = 1
    scheduler: Annotated[str | None, about("The address of a Dask scheduler to run on.")] = None
    note: Annotated[str, about("A text for the top of the report.")] = ""


class ComparisonOptions(ClassifierOptions, total=False):
    """Both kinds of settings as keywords, for editors and type checkers."""

    seeds: int | None
    each_domain: bool
    tune: int
    workers: int
    scheduler: str | None
    note: str
