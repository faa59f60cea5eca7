"""Slide-level models at an unseen hospital, on bags assembled from PatchCamelyon patches.

    python benchmarks/bags.py DATA OUT --tuned ENCODER [--paths NAME...]

DATA holds pcam/ and stains-open/, and ENCODER is what `tune-encoder dinov2-small` made. A rerun resumes.

PatchCamelyon has no slide ids, so its patches are dealt into pools, each of which is embedded once, as one slide.
A bag is 32 patches of one pool, and a tumour bag has 2 to 8 with tumour. Models train on the bags of one hospital's
train split. Those of the other's train split choose each path's learning rate, and those of its val split score it.
"""

import argparse
import json
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

import styleaugmix as sam
from styleaugmix.augment.reinhard import reinhard, reinhard_reference
from styleaugmix.core.files import atomic, write_bytes
from styleaugmix.data.values import Category
from styleaugmix.features.files import FeatureFile
from styleaugmix.features.reading import read_bags
from styleaugmix.features.writing import Header, write_features
from styleaugmix.models.labels import class_numbers
from styleaugmix.models.metrics import all_metrics
from styleaugmix.models.scoring import bag_probabilities
from styleaugmix.runtime.csv_files import write_csv

HOSPITALS = {"radboud": "utrecht", "utrecht": "radboud"}
POOLS, POOL_NORMAL, POOL_TUMOUR = 40, 48, 16
BAGS_OF_A_POOL = {"train": 4, "val": 300}
BAG, FEWEST_TUMOUR, MOST_TUMOUR = 32, 2, 8
INPUT_PX, COPIES = 98, 1
RATES, TRIAL_SEEDS = (None, 3e-4, 3e-3), 2  # None is the default
# For each path from pixels to a model: its features, and the method that trains on them.
PATHS = {
    "plain": ("pretrained", "erm"),
    "reinhard": ("reinhard", "erm"),
    "like": ("like", "erm"),
    "copies": ("pretrained", "styleaugmix"),
    "tuned": ("tuned", "erm"),
    "tuned+copies": ("tuned", "styleaugmix"),
}


def pools_of(data, hospital, split):
    """A val split is one pool."""
    table = sam.read_table(data / "pcam" / f"{hospital}-{split}.parquet")
    pools = np.zeros(len(table), int)
    if split == "train":
        pools[:], rng = -1, np.random.default_rng(0)
        for label, count in enumerate((POOL_NORMAL, POOL_TUMOUR)):
            rows = rng.permutation(np.flatnonzero(table.columns["label"].equals(label)))[: POOLS * count]
            pools[rows] = np.arange(len(rows)) // count
    names = pa.chunked_array([[f"{hospital}-{split}-{pool}" for pool in pools]])
    return table.with_column("slide", Category.of(names, "slide"))[pools >= 0]


def reference_tiles(data):
    """Both normalisers aim at the mean stain of unrelated slides, so one embedding serves both directions."""
    table = sam.read_table(data / "stains-open")
    tiles = [table.image(row)[:96, :96] for row in table.spread(64)]
    return np.stack([tile for tile in tiles if tile.shape[:2] == (96, 96)])


def with_reinhard(table, tiles):
    reference = reinhard_reference(torch.from_numpy(tiles).permute(0, 3, 1, 2))

    @dataclass(frozen=True, eq=False)
    class Normalised(sam.Table):
        def image(self, row):
            image = torch.tensor(super().image(row)).permute(2, 0, 1)[None]
            return reinhard(image, reference)[0].permute(1, 2, 0).numpy()

    return Normalised(**{field.name: getattr(table, field.name) for field in fields(table)})


def embed_pools(table, features, split, arguments):
    folder = arguments.out / "pools" / features / table.values("slide")[0].rpartition("-")[0]
    encoder = arguments.tuned if features == "tuned" else "dinov2-small"
    options = {"input_size": INPUT_PX}
    if features == "reinhard":
        table = with_reinhard(table, reference_tiles(arguments.data))
    elif features == "like":
        Image.fromarray(np.vstack(reference_tiles(arguments.data))).save(like := arguments.out / "reference.png")
        options["like"] = like
    elif split == "train":
        options["copies"] = COPIES
    assert not sam.embed(encoder, table, folder, **options).failures
    return folder


def write_bags(table, pools, folder, count):
    """Returns the rows of the labels table. Every kind of features gets the same bags."""
    rng, rows = np.random.default_rng(1), []
    for pool in table.values("slide"):
        file = FeatureFile.open(pools / f"{pool}.h5")
        features = np.stack([file.read(copy) for copy in range(1 + file.copies)])
        digests, learned = file.image_digests(), file.learned()
        is_tumour = table[table.columns["slide"].equals(pool)].columns["label"].equals(1)
        for number in range(count):
            tumours = number % 2 * rng.integers(FEWEST_TUMOUR, MOST_TUMOUR + 1)
            kinds = (~is_tumour, BAG - tumours), (is_tumour, tumours)
            tiles = np.concatenate([rng.choice(np.flatnonzero(kind), n, replace=False) for kind, n in kinds])
            header = Header(f"{pool}-{number}", file.description, BAG, {"placed": False}, learned)
            header.arrays["digests"] = digests[tiles]
            with atomic(folder / f"{header.name}.h5") as partial, partial.open("w+b") as sink:
                write_features(sink, header, [(np.zeros((BAG, 2)), features[:, tiles])])
            # The pool stands as the patient, so that validation bags share no patch with training ones.
            rows.append([header.name, number % 2, table.values("domain")[0], pool])
    return rows


def bags_of(features, split, arguments):
    """The folder of both hospitals' bags, and their labels."""
    folder = arguments.out / "bags" / features / split
    if not (labels := folder.with_suffix(".csv")).exists():
        rows = []
        for hospital in HOSPITALS:
            table = pools_of(arguments.data, hospital, split)
            rows += write_bags(table, embed_pools(table, features, split, arguments), folder, BAGS_OF_A_POOL[split])
        write_csv(labels, ["slide", "label", "hospital", "patient"], rows)
    return folder, labels


def measure(path, arguments):
    """The scores with the default settings, and with the learning rate that did best on the development bags."""
    features, method = PATHS[path]
    (folder, labels), scored = (bags_of(features, split, arguments) for split in ("train", "val"))
    test = read_bags(*scored, None, sam.Known())

    def comparison(rate, seeds):
        out = arguments.out / "runs" / path / str(rate)
        return sam.compare(folder, out, labels=labels, methods=method, seeds=seeds, learning_rate=rate)

    @cache
    def scores(rate):
        result = {hospital: [] for hospital in HOSPITALS}
        for key, run in comparison(rate, arguments.seeds).runs.items():
            bags = test[test.columns["domain"].equals(key.holdout)]
            probabilities = bag_probabilities(sam.Classifier.load(run.folder), bags)
            metrics = all_metrics(class_numbers(bags, run.description.classes), probabilities)
            result[HOSPITALS[key.holdout]].append([metrics["balanced_accuracy"], metrics["auroc"]])
        return result

    trials = {rate: comparison(rate, TRIAL_SEEDS).by_seed(method, "test")[:TRIAL_SEEDS].mean() for rate in RATES}
    best = max(trials, key=trials.get)
    return {"development": list(trials.values()), "rate": best, "default": scores(None), "chosen": scores(best)}


def row_of(scores):
    percent = 100 * np.array([scores[hospital] for hospital in HOSPITALS])  # hospitals x seeds x metrics
    means = percent.mean(0)
    each = " | ".join(f"{value:.1f}" for value in percent[..., 0].mean(1))
    return f"{each} | {means[:, 0].mean():.1f} ({means[:, 0].std(ddof=1):.1f}) | {means[:, 1].mean():.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tuned", type=Path, required=True)
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    lines = [
        "| Path | Learning rate | Development | Trained at Radboud | At Utrecht | Mean (SD) | AUROC |",
        "|---" * 7 + "|",
    ]
    for path in arguments.paths:
        if not (saved := arguments.out / f"{path}-{arguments.seeds}.json").exists():
            write_bytes(saved, json.dumps(measure(path, arguments)).encode())
        result = json.loads(saved.read_text())
        development = 100 * np.array(result["development"])
        lines.append(f"| {path} | default | {development[0]:.1f} | {row_of(result['default'])} |")
        if result["rate"]:
            lines.append(f"| | {result['rate']:g} | {development.max():.1f} | {row_of(result['chosen'])} |")
    print("\n".join(lines))
