"""The one place that tells images from bags of features."""

from pathlib import Path

from ...core.errors import InputError
from ...core.files import Location
from ...data.columns import Columns, Known
from ...data.sources.reading import Data, input_paths, read_table
from ...data.table import Table
from ...features.reading import are_features, read_bags
from .bag_plan import BagPlan
from .image_plan import ImagePlan
from .planning import Plan


def read_labelled(
    data: Data, labels: Location | None, columns: Columns | None, holdout: str | None
) -> tuple[type[Plan], Table, list[Path]]:
    """The kind of plan that the data needs, its rows, and the paths that it was read from."""
    known = Known(domains=[] if holdout is None else [holdout])
    if labels is not None:
        return BagPlan, read_bags(data, labels, columns, known), [*input_paths(data), Path(labels)]
    if are_features(data):
        raise InputError("Features have no labels of their own. Give --labels, a table with columns slide and label.")
    return ImagePlan, read_table(data, columns, known=known), input_paths(data)
