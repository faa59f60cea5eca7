"""What counts as one stain for a translator, and how often each is drawn."""

import numpy as np
import torch

from ...core.errors import InputError
from ...core.images import as_batch
from ...data.identities import distinct_ids
from ...data.table import Table
from ...data.values import Category
from ...translator.colours import colour_statistics
from ...translator.description import MAX_DOMAINS

_CLUSTERS, _CLUSTERED_IMAGES = 16, 10_000
_UNSEEN_SHARE, _FEWEST_TO_SPARE_ANY = 0.04, 50


def with_stains(table: Table, seed: int) -> Table:
    """The table with a `stain` column: the one that was named, else the slide, the domain or a colour cluster."""
    if "stain" not in table.columns:
        table.check_settled("slide", "domain")
        role = next((role for role in ("slide", "domain") if len(table.values(role)) > 1), None)
        if role is None:
            table = _clustered(table, seed)
        else:
            named = table.complete(role, "a translator")
            table = table.with_column("stain", distinct_ids(table, role) if role == "slide" else named)
    count = len(table.complete("stain", "a translator").names)
    if not 2 <= count <= MAX_DOMAINS:
        raise InputError(
            f"A translator needs 2 to {MAX_DOMAINS:,} domains, and the data has {count:,}. "
            "Add slides, or name another column with --domain-column."
        )
    return table


def set_aside_unseen(table: Table, seed: int) -> tuple[Table, Table | None]:
    """Where domains are plentiful, keep a few from training, to measure how well unseen stains are reached."""
    stains = table.columns["stain"]
    if len(stains.names) < _FEWEST_TO_SPARE_ANY:
        return table, None
    count = min(20, round(_UNSEEN_SHARE * len(stains.names)))
    unseen = np.isin(stains.codes, np.random.default_rng(seed).choice(len(stains.names), count, replace=False))
    return table[~unseen], table[unseen]


def domain_weights(table: Table, site_balance: float) -> torch.Tensor:
    """Each domain's probability. It is lower where its site has many, so that no one lab dominates."""
    _, first_rows = np.unique(table.columns["stain"].codes, return_index=True)
    sites = table.columns["domain"].codes[first_rows] + 1 if "domain" in table.columns else first_rows
    weights = np.bincount(sites)[sites] ** -float(site_balance)
    return torch.from_numpy(weights / weights.sum()).float()


def _clustered(table: Table, seed: int) -> Table:
    from sklearn.cluster import KMeans

    table = table[table.spread(_CLUSTERED_IMAGES)]
    colours = torch.cat([colour_statistics(as_batch([table.image(row)])) for row in range(len(table))]).flatten(1)
    count = min(_CLUSTERS, len(colours.unique(dim=0)))
    codes = KMeans(count, random_state=seed % 2**32).fit_predict(colours.double().numpy()).astype(np.int32)
    return table.with_column("stain", Category(codes, tuple(f"colour cluster {n + 1}" for n in range(count))))
