"""Accuracy at unseen hospitals over the six tasks, beside real packages. It resumes, and prints Markdown.

    python benchmarks/accuracy.py DATA OUT [--backbone dinov2-small] [--rows hestain,styleaugmix] [--seeds 3]

DATA holds pcam/, mitoses/, brca-cells/ and stains-open/. Use a new OUT after changing the package.
"""

import argparse
import io
import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torchstain
from PIL import Image
from tasks import TASKS, translator_without

import styleaugmix as sam
from styleaugmix.models.metrics import all_metrics
from styleaugmix.study.differences import PairedSet, paired_difference

OURS = "styleaugmix"
# Every row has the same backbone, warps, two views and steps.
ROWS = {
    "erm": {"methods": "erm"},
    "torchstain-macenko": {"methods": "erm"},  # on images that it has normalised
    "hestain": {"methods": albumentations.HEStain(), "consistency": 0},
    "hestain-with-loss": {"methods": albumentations.HEStain()},
    "he-jitter-unit": {"methods": "he-jitter-unit"},
    "reinhard": {"methods": "reinhard"},
    OURS: {"methods": "styleaugmix"},
}
SMALL_CNN_STEPS = 1200


def normalised_by_torchstain(data, folder, out):
    """A copy of a data set, normalised to torchstain's own reference. A tile that it fails on stays as it is."""
    normaliser = torchstain.normalizers.MacenkoNormalizer(backend="numpy")

    def normalised(image):
        pixels = np.asarray(Image.open(io.BytesIO(image["bytes"])).convert("RGB"))
        try:
            pixels = normaliser.normalize(pixels, stains=False)[0]
        except (np.linalg.LinAlgError, IndexError):
            print(f"torchstain failed on {image['path']}")
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=1)
        return image | {"bytes": buffer.getvalue()}

    for file in sorted((data / folder).glob("*.parquet")):
        if not (copy := out / folder / file.name).exists():
            table = pq.read_table(file)
            images = pa.array(map(normalised, table["image"].to_pylist()))
            copy.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table.drop_columns("image").append_column("image", images), part := out / "part")
            part.replace(copy)
    return out


def answers(arguments, row, task, seed):
    """A run's probabilities at the unseen hospitals, with their labels and slides, and at its own where there is a
    reverse task to compare them with."""
    steps = arguments.steps or (SMALL_CNN_STEPS if arguments.backbone == "small-cnn" else None)
    folder = (
        arguments.out / f"{arguments.scored}-{Path(arguments.backbone).name}-{steps or 'default'}" / row / task.name
    )
    if (saved := folder.with_name(f"{task.name}-{seed}.npz")).exists():
        return np.load(saved)
    data, translator = arguments.data, None
    if row == "torchstain-macenko":
        data = normalised_by_torchstain(data, task.folder, arguments.out / "normalised")
    if row == OURS and arguments.translators:
        translator = arguments.translators[task.in_stains_open]
    elif row == OURS and task.in_stains_open:
        translator = translator_without(["brca_m2c"], data, arguments.out / "translator-without-brca")
    options = ROWS[row] | {"backbone": arguments.backbone, "steps": steps, "crop": task.crop, "translator": translator}
    comparison = sam.compare(task.table(data, arguments.scored), folder, seeds=1, seed=seed, **options)
    run, test = comparison.runs[None, comparison.methods[0], seed], comparison.folds[None]["test"]
    result = {
        "labels": test.columns["label"].positions_in(run.description.classes),
        "slides": test.columns["slide"].codes if "slide" in test.columns else np.arange(len(test)),
        "unseen": run.probabilities["test"],
    }
    if task.reverse and arguments.scored == "test":
        home = TASKS[task.reverse].table(data, "test")
        scores = sam.predict(run.folder, home[home.columns["split"].equals("test")])
        result["own"] = np.stack([scores[f"score_{name}"] for name in run.description.classes], 1)
    np.savez(part := saved.with_name("part.npz"), **result)
    return np.load(part.replace(saved))


def mean_scores(runs):
    scores = [all_metrics(run["labels"], run["unseen"]) for run in runs]
    return 100 * np.mean([[each["balanced_accuracy"], each["auroc"]] for each in scores], 0)


def lead(pairs):
    """For each task, its runs and each seed's two sets of probabilities."""
    sets = []
    for [run, *_], probabilities in pairs:
        right = np.array(probabilities).argmax(3) == run["labels"]
        sets.append(PairedSet(run["labels"], 1.0 * right[:, 0] - right[:, 1], run["slides"]))
    difference = paired_difference(sets)
    return f"{100 * difference.mean:+.1f} ± {100 * difference.margin:.1f}"


def print_table(results, tasks):
    def paired(runs, others, part):
        return runs, [(other[part], run["unseen"]) for run, other in zip(runs, others, strict=True)]

    print(f"| Method | {' | '.join(tasks)} | Mean | Our lead | Shortfall |\n{'|---' * (len(tasks) + 4)}|")
    for row, runs in results.items():
        scores = [mean_scores(runs[task]) for task in tasks]
        cells = [f"{accuracy:.1f}, {auroc:.1f}" for accuracy, auroc in (*scores, np.mean(scores, 0))]
        ours = [paired(runs[task], results[OURS][task], "unseen") for task in tasks if OURS in results and row != OURS]
        # The ceiling is one for all rows: our method trained at the target hospital.
        reversible = [task for task in tasks if TASKS[task].reverse in tasks and "own" in runs[task][0]]
        ceiling = [
            paired(runs[task], results[OURS][TASKS[task].reverse], "own") for task in reversible if OURS in results
        ]
        print(f"| {row} | {' | '.join(cells)} | {lead(ours) if ours else ''} | {lead(ceiling) if ceiling else ''} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--backbone", default="small-cnn")
    parser.add_argument("--steps", type=int, help=f"default: {SMALL_CNN_STEPS} for small-cnn, else the backbone's own")
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--translators", nargs=2, help="one to use for the shipped one, and its twin without brca_m2c")
    parser.add_argument("--scored", choices=["test", "development"], default="test")
    arguments = parser.parse_args()
    tasks = arguments.tasks.split(",")
    results = {row: {task: [] for task in tasks} for row in arguments.rows.split(",")}
    for seed in range(arguments.seeds):
        for row, runs in results.items():
            for task in tasks:
                runs[task].append(answers(arguments, row, TASKS[task], seed))
    print_table(results, tasks)
