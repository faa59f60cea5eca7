"""All that one run needs, with every mistake found before anything trains."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...augment.guest import TranslatorSource
from ...data.splits import split_table, with_validation
from ...data.table import Table
from ...models.labels import training_classes
from ...models.settings import ClassifierSettings
from ...translator.translator import Translator
from ..leaks import check_never_seen
from ..methods import Method
from .settings import resolve_settings


@dataclass(frozen=True)
class Plan:
    parts: Mapping[str, Table]
    folder: Path
    settings: ClassifierSettings
    method: Method
    translator: Translator | None
    """None where the method has none, or trains its own."""
    device: str | None = None
    log_with: str | None = None


def prepare_parts(table: Table, holdout: str | None) -> dict[str, Table]:
    parts = split_table(table.surveyed(), holdout)
    training_classes(parts)
    return with_validation(parts)


def plan_run(
    parts: Mapping[str, Table], folder: Path, method: Method, translator: TranslatorSource, options: Mapping[str, Any]
) -> Plan:
    settings = resolve_settings(options, method, parts["train"])
    if method.translator not in ("given", "colours"):
        return Plan(parts, folder, settings, method, None)
    loaded = Translator.load(translator if method.translator == "given" else None)
    for name in parts.keys() & {"val", "test"}:
        check_never_seen(loaded.description, parts[name], parts["train"])
    return Plan(parts, folder, settings, method, loaded)
