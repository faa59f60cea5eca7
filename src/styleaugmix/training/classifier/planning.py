"""All that one run needs, with every mistake found before anything trains."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ...augment.guest import TranslatorSource
from ...core.files import Location
from ...data.parts import Parts
from ...data.splits import checked_parts
from ...data.table import Table
from ...models.classifier import Classifier
from ...models.encoders.encoder import Encoder
from ...models.labels import training_classes
from ...models.run_description import RunDescription
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware
from ...translator.translator import Translator
from ..methods import Method
from ..own_methods import Transform
from .protocols import Protocol
from .trainer import ClassifierTrainer

ELSEWHERE = ("val", "test")
"""The parts that a result calls unseen."""


@dataclass(frozen=True)
class Plan(ABC):
    """Its two subclasses hold all that differs between images and bags of features. `kinds` chooses one."""

    rows: ClassVar[str]
    """What to call the rows of its data."""

    parts: Parts
    folder: Path
    settings: ClassifierSettings
    method: Method
    translator: Translator | None = None
    """None where the run restains nothing, or trains its own."""
    inputs: Sequence[Location] = ()
    device: str | None = None
    log_with: str | None = None

    @classmethod
    def split(cls, table: Table, holdout: str | None) -> Parts:
        parts = checked_parts(table, holdout)
        training_classes(parts)
        return parts

    @classmethod
    @abstractmethod
    def of(
        cls, parts: Parts, folder: Path, method: Method, translator: TranslatorSource, options: Mapping[str, Any]
    ) -> Self:
        """Fill in the settings that `options` leave open, and check them against the data."""

    @classmethod
    @abstractmethod
    def check_models(cls, folds: Sequence[Parts], asked: ClassifierSettings) -> None:
        """Refuse an encoder that all methods would share, if it has learned from held-out data."""

    @classmethod
    @abstractmethod
    def usual_method(cls, train: Table) -> Method: ...

    @classmethod
    @abstractmethod
    def compared(cls, protocol: Protocol) -> Sequence[Method]:
        """The methods of a comparison that names none."""

    @classmethod
    @abstractmethod
    def own_method(cls, name: str, transform: Transform, train: Table) -> Method: ...

    @classmethod
    @abstractmethod
    def why_unsuited(cls, method: Method, train: Table) -> str | None: ...

    @abstractmethod
    def untrained(self, encoder: Encoder | None, hardware: Hardware) -> Classifier: ...

    @abstractmethod
    def trainer(self, model: Classifier, hardware: Hardware) -> ClassifierTrainer: ...

    @abstractmethod
    def probabilities(self, model: Classifier, table: Table) -> np.ndarray: ...

    def pictures(self, run: RunDescription | None = None) -> Sequence[np.ndarray]:
        """A few training images as HWC, if there are any: as scanned, or as that run trained on them."""
        return []

    @property
    def validation(self) -> Table:
        return self.parts["val" if "val" in self.parts else "id_val"]
