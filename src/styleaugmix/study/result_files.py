"""The tables that a comparison writes."""

import os

from ..runtime.csv_files import write_csv
from .results import Comparison


def write_results(comparison: Comparison) -> None:
    write_csv(comparison.folder / "results.csv", list(comparison.rows[0]), (list(r.values()) for r in comparison.rows))


def write_evaluator_files(comparison: Comparison) -> None:
    """The files that WILDS' `evaluate.py` reads: one label to a line, in the order of metadata.csv."""
    colon = "-" if os.name == "nt" else ":"  # which Windows forbids in a name
    for key, run in comparison.runs.items():
        for split, probabilities in run.probabilities.items() if key.holdout is None else ():
            name = f"camelyon17_split:{split}_seed:{key.seed}_epoch:best_pred.csv".replace(":", colon)
            rows = ([run.description.classes[number]] for number in probabilities.argmax(1))
            write_csv(comparison.folder / "wilds" / key.method / name, None, rows)
