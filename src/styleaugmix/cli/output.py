"""What commands print."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)


def print_scores(what: str, scores: dict[str, dict[str, float]]) -> None:
    rows = (
        [name, *(f"{100 * value:.1f}".replace("nan", "n/a") for value in values.values())]
        for name, values in scores.items()
    )
    print_table([what, "accuracy", "balanced accuracy", "AUROC"], rows)
