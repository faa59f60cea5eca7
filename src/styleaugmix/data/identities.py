"""Which rows are of one patient or one slide."""

import re

import numpy as np

from .table import Table
from .values import Category

IDENTITIES = ("patient", "slide")
UNIQUE_ANYWHERE = re.compile(r"(?i)tcga-|[0-9a-f]{8}-[0-9a-f]{4}-")
_FEWEST_ROWS_TO_STRAY_FROM = 4


def distinct_ids(table: Table, role: str) -> Category:
    """The `patient` or `slide` column, in which an id that two hospitals each gave out becomes `hospital/id`.

    Patients do move between hospitals, so their ids are split only if the user says that ids are local.
    """
    ids = table.columns[role]
    local = table.reading.columns.local_ids
    if "domain" not in table.columns or (role == "patient" and not local):
        return ids
    domains = table.columns["domain"]
    base = len(domains.names) + 1
    pairs, rows, counts = np.unique(
        ids.codes.astype(np.int64) * base + domains.codes + 1, return_inverse=True, return_counts=True
    )
    id_of, domain_of = pairs // base, pairs % base - 1
    reused = np.isin(id_of, id_of[1:][np.diff(id_of) == 0]) & (id_of >= 0)
    is_one = domain_of < 0
    if not local:
        # A lone row under another hospital's slide is more likely a slip than a slide.
        is_one |= (counts == 1) & (np.median(counts) >= _FEWEST_ROWS_TO_STRAY_FROM)
        is_one[reused] |= np.array([bool(UNIQUE_ANYWHERE.match(ids.names[code])) for code in id_of[reused]], bool)
    reused &= ~np.isin(id_of, id_of[is_one])
    if not reused.any():
        return ids
    names = [
        f"{domains.names[domain]}/{ids.names[code]}" if split else ids.names[code] if code >= 0 else ""
        for code, domain, split in zip(id_of.tolist(), domain_of.tolist(), reused.tolist(), strict=True)
    ]
    code_of = {name: code for code, name in enumerate(dict.fromkeys(filter(None, names)))}
    return Category(np.array([code_of.get(name, -1) for name in names], np.int32)[rows], tuple(code_of))


def linked_groups(table: Table) -> np.ndarray:
    """One number for all rows that a chain of shared slides or patients links. Rows with neither link by content."""
    from scipy.sparse import coo_array, csgraph

    links = [distinct_ids(table, role).codes for role in IDENTITIES if role in table.columns]
    nameless = np.all([np.ones(len(table), bool), *(codes < 0 for codes in links)], 0)
    links.append(np.where(nameless, np.unique(table.content(), return_inverse=True)[1], -1))
    rows, nodes, count = [], [], len(table)
    for codes in links:
        rows.append(np.flatnonzero(codes >= 0))
        nodes.append(count + codes[codes >= 0])
        count += codes.max() + 1
    edges = np.concatenate(rows), np.concatenate(nodes)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), (count, count))
    return np.unique(csgraph.connected_components(graph, directed=False)[1][: len(table)], return_inverse=True)[1]
