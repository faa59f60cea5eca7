"""Which hospitals a comparison holds out, and where each one's runs are kept."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..core.seeds import derive_seed
from ..data.table import Table


def holdouts(table: Table, holdout: str | None, each_domain: bool) -> Sequence[str | None]:
    """The named domain, or else the data's own test split as None, or else each domain in turn."""
    table.check_settled("domain", "split")
    domains = table.values("domain")
    if each_domain and (holdout is not None or len(domains) < 2):
        raise InputError("--each-domain needs two or more domains, and no --holdout.")
    if holdout is not None:
        return [holdout]
    return domains if each_domain or (len(domains) > 1 and "test" not in table.values("split")) else [None]


def fold_folder(out: Path, holdout: str | None) -> Path:
    if holdout is None:
        return out / "runs" / "fixed-split"
    safe = re.sub(r"[^\w-]", "_", holdout)[:40]
    return (
        out / "runs" / (f"without-{safe}" if safe == holdout else f"without-{safe}-{derive_seed(holdout) % 2**24:06x}")
    )
