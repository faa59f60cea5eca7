"""What `tune-encoder dinov2-small` gains at unseen hospitals, beside the same tuning with other changes of colour.

    python benchmarks/tuning.py DATA OUT

The cells tasks are cut from the `brca_m2c` source of stains-open, so every row that is scored on the six tasks is
tuned without that source, and for 120 steps. The row `default` is the plain command on all of stains-open, and is
scored on the other four. Run it again to resume.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import TASKS, translator_without

import styleaugmix as sam
from styleaugmix.augment.geometry import centre_crop
from styleaugmix.data.batches import Batches, usual_size
from styleaugmix.models.encoders.measures import robustness
from styleaugmix.models.metrics import all_metrics

ROWS = ("untuned", "erm", "he-jitter-unit", "styleaugmix", "default", "untuned-224")
COMPARED_STEPS = 120
SIZE_PX, MOST_ROWS, MOST_TILES_A_GROUP = 98, 1000, 500


def encoder_of(row, data, out):
    """The row's encoder, and the CPU time that its tuning took in this run."""
    if row.startswith("untuned"):
        return sam.Encoder.load("dinov2-small", size=SIZE_PX if row == "untuned" else None), 0
    translator = translator_without(["brca_m2c"], data, out / "translator-without-brca")
    tiles, began = sam.read_table(data / "stains-open"), time.process_time()
    if row == "default":
        sam.tune_encoder("dinov2-small", tiles, out / row)
    else:
        tiles = tiles[np.array(["brca_m2c" not in tiles.name(each) for each in range(len(tiles))])]
        sam.tune_encoder("dinov2-small", tiles, out / row, method=row, translator=translator, steps=COMPARED_STEPS)
    return sam.Encoder.load(out / row), time.process_time() - began


def features_of(encoder, table, crop=None):
    batches = Batches(table, usual_size(table)).in_order(encoder.device)
    return torch.cat([encoder.fast_features(centre_crop(images, crop) if crop else images) for images in batches])


def drawn(mask, most):
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:most])


def robustness_on_pcam(encoder, data, split):
    """On equally many whole patches of each class at each hospital, so that chance is a half."""
    table = sam.read_table(sorted((data / "pcam").glob(f"*-{split}.parquet")))
    groups = 2 * table.columns["domain"].codes + table.columns["label"].codes
    most = min(MOST_TILES_A_GROUP, np.bincount(groups).min())
    table = table[np.concatenate([drawn(groups == group, most) for group in range(4)])]
    return robustness(features_of(encoder, table), table)[0]


def linear_head(encoder, task, data):
    """Scores at the other hospitals of a logistic regression on plain features, the same for every encoder."""
    table = task.table(data, "test")
    train, test = (table[drawn(table.columns["split"].equals(name), MOST_ROWS)] for name in ("train", "test"))
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000))
    head.fit(features_of(encoder, train, task.crop), train.columns["label"].codes)
    return all_metrics(test.columns["label"].codes, head.predict_proba(features_of(encoder, test, task.crop)))


def measured(row, data, out):
    path = out / f"{row}.json"
    if not path.exists():
        encoder, seconds = encoder_of(row, data, out)
        tasks = (
            [] if row == "untuned-224" else [t for t in TASKS.values() if not (row == "default" and t.in_stains_open)]
        )
        result = {
            "tuning_cpu_seconds": round(seconds),
            "robustness": {split: robustness_on_pcam(encoder, data, split) for split in ("train", "val")},
            "tasks": {task.name: linear_head(encoder, task, data) for task in tasks},
        }
        out.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result, indent=1))
    return json.loads(path.read_text())


def as_cells(result):
    scores = {name: np.array([each["balanced_accuracy"], each["auroc"]]) for name, each in result["tasks"].items()}
    if len(scores) == len(TASKS):
        scores["mean"] = np.mean(list(scores.values()), 0)
    pairs = ("{:.1f}, {:.1f}".format(*100 * scores[name]) if name in scores else "" for name in [*TASKS, "mean"])
    return [*(f"{index:.3f}" for index in result["robustness"].values()), *pairs, str(result["tuning_cpu_seconds"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="The folder that holds stains-open, pcam, mitoses and brca-cells.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    given = parser.parse_args()
    header = ["Encoder", "Index, train files", "Index, val files", *TASKS, "Mean", "CPU seconds"]
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for row in given.rows:
        cells = as_cells(measured(row, given.data, given.out))
        print("|", " | ".join([row, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
