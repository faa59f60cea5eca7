"""A finished run, with its scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ...core.tensors import load_tensors, save_tensors
from ...data.splits import HELD_OUT
from ...data.table import Table
from ...models.classifier import Classifier
from ...models.labels import class_numbers
from ...models.metrics import all_metrics
from ...models.run_description import RUN_FILE, RUN_FORMAT, RunDescription
from ...runtime.hardware import Hardware, place
from .planning import Plan

PROBABILITIES_FILE = "probabilities.safetensors"


@dataclass(frozen=True)
class Run:
    """A finished training.

    Attributes:
        folder: Where it is saved.
        description: Its settings and classes.
        probabilities: For each of `id_val`, `val` and `test` that the data has, a row for each image or slide.
        scores: For the same parts, `accuracy`, `balanced_accuracy` and `auroc`, in 0 to 1.
    """

    folder: Path
    description: RunDescription
    probabilities: dict[str, np.ndarray]
    scores: dict[str, dict[str, float]]


def read_run(folder: Path, parts: Mapping[str, Table]) -> Run:
    description, saved = RUN_FORMAT.read(folder / RUN_FILE), load_tensors(folder / PROBABILITIES_FILE)
    probabilities = {name: saved[name].numpy() for name in HELD_OUT if name in parts}
    scores = {
        name: all_metrics(class_numbers(parts[name], description.classes), values)
        for name, values in probabilities.items()
    }
    return Run(folder, description, probabilities, scores)


def score_held_out(plan: Plan, hardware: Hardware) -> None:
    """Every process scores its share, so that none waits long enough for its connection to time out."""
    folder, parts = plan.folder, plan.parts
    classifier, scored = place(Classifier.load(folder), hardware.device), {}
    for name in HELD_OUT:
        if name in parts:
            rows = hardware.own_rows(len(parts[name]))
            probabilities = torch.zeros(len(parts[name]), len(classifier.description.classes))
            probabilities[rows] = torch.from_numpy(plan.probabilities(classifier, parts[name][rows]))
            scored[name] = hardware.total(probabilities.to(hardware.device))
    if hardware.is_main:
        save_tensors(folder / PROBABILITIES_FILE, scored)
