"""Scores of a classifier's probabilities, in 0 to 1."""

import math

import numpy as np

METRICS = ("accuracy", "balanced_accuracy", "auroc")


def class_tallies(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each class, how many images were right (row 0) out of how many (row 1). Tallies of parts add up."""
    classes = probabilities.shape[1]
    right = probabilities.argmax(1) == labels
    return np.stack([np.bincount(labels[right], minlength=classes), np.bincount(labels, minlength=classes)])


def confusion_matrix(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """How many images of each class (the rows) got each answer."""
    classes = probabilities.shape[1]
    return np.bincount(labels * classes + probabilities.argmax(1), minlength=classes**2).reshape(classes, classes)


def accuracy(tallies: np.ndarray) -> float:
    return float(tallies[0].sum() / tallies[1].sum())


def balanced_accuracy(tallies: np.ndarray) -> float:
    """The mean recall of the classes that are present."""
    recalls, _ = _recalls(tallies)
    return float(recalls.mean())


def balanced_standard_error(tallies: np.ndarray) -> float:
    """The standard error of `balanced_accuracy`, were the images independent."""
    recalls, counts = _recalls(tallies)
    return math.sqrt((recalls * (1 - recalls) / counts).sum()) / len(counts)


def _recalls(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The recall and the number of images of each class that is present."""
    right, counts = tallies[:, tallies[1] > 0]
    return right / counts, counts


def auroc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over classes of one against the rest. Undefined for a single class."""
    from sklearn.metrics import roc_auc_score

    present = np.unique(labels)
    if len(present) < 2:
        return math.nan
    return float(np.mean([roc_auc_score(labels == label, probabilities[:, label]) for label in present]))


def all_metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    tallies = class_tallies(labels, probabilities)
    return dict(
        zip(METRICS, (accuracy(tallies), balanced_accuracy(tallies), auroc(labels, probabilities)), strict=True)
    )
