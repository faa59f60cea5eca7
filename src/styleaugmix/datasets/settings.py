"""The settings of fetching public data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..core.settings import about


@dataclass(frozen=True)
class TcgaSample:
    """Which of TCGA's diagnostic slides `fetch tcga` draws from, and how many."""

    slides: Annotated[int, about("How many diagnostic slides to sample.", ge=1)] = 1000
    projects: Annotated[
        Sequence[str], about("Take only this project, as in TCGA-LUAD. May be repeated.", flag="--project")
    ] = ()
    excluded_projects: Annotated[
        Sequence[str], about("Leave this project out. May be repeated.", flag="--exclude-project")
    ] = ()
