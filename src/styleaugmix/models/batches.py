"""A table's images as a classifier's settings scale them."""

from ..data.batches import Batches
from ..data.table import Table
from .settings import ClassifierSettings


def batches_for(settings: ClassifierSettings, table: Table, cache_bytes: int = 0) -> Batches:
    return Batches(table, settings.size, cache_bytes, settings.bilinear)
