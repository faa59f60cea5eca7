"""All that one run needs, with every mistake found before anything trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...augment.guest import TranslatorSource
from ...core.files import Location
from ...data.columns import Columns, Known
from ...data.parts import Parts
from ...data.sources.reading import Data, read_table
from ...data.spacing import at_spacing, usual_spacing
from ...data.splits import checked_parts
from ...data.table import Table
from ...models.labels import training_classes
from ...models.settings import ClassifierSettings
from ...translator.translator import Translator
from ..leaks import check_never_seen
from ..methods import Method
from .settings import resolve_settings

_ELSEWHERE = ("val", "test")


@dataclass(frozen=True)
class Plan:
    parts: Parts
    folder: Path
    settings: ClassifierSettings
    method: Method
    translator: Translator | None
    """None where the method has none, or trains its own."""
    mpp: float | None
    inputs: Sequence[Location] = ()
    device: str | None = None
    log_with: str | None = None


def read_labelled(data: Data, columns: Columns | None, holdout: str | None) -> Table:
    return read_table(data, columns, known=Known(domains=[] if holdout is None else [holdout]))


def prepare_parts(table: Table, holdout: str | None) -> Parts:
    parts = checked_parts(table, holdout)
    training_classes(parts)
    return parts


def plan_run(
    parts: Parts, folder: Path, method: Method, translator: TranslatorSource, options: Mapping[str, Any]
) -> Plan:
    settings = resolve_settings(options, method, parts["train"])
    mpp = usual_spacing(parts["train"], settings.size, settings.source_mpp)
    parts = _at_training_spacing(parts, settings, mpp) if mpp else parts
    if method.translator not in ("given", "colours"):
        return Plan(parts, folder, settings, method, None, mpp)
    loaded = Translator.load(translator if method.translator == "given" else None)
    for name in parts.keys() & _ELSEWHERE:
        check_never_seen(loaded.description, parts[name], parts["train"])
    return Plan(parts, folder, settings, method, loaded, mpp)


def _at_training_spacing(parts: Parts, settings: ClassifierSettings, mpp: float) -> Parts:
    """Other hospitals' images are scored as `predict` would score them."""
    parts = Parts(parts, [*parts.notes, f"The network sees images at {mpp:g} µm/px."], parts.copies)
    for name in (name for name in _ELSEWHERE if name in parts):
        parts[name], notes = at_spacing(parts[name], settings.size, mpp, settings.source_mpp)
        parts.notes += [f"{name}: {note}" for note in notes]
    return parts
