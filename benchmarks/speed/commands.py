"""Start-up, large tables, and each command from start to end."""

import statistics
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from timing import in_fresh_process, seconds

FIRST_CALL = """
import time, numpy, torch
began = time.perf_counter()
import styleaugmix
styleaugmix.Restain()(numpy.zeros((96, 96, 3), "uint8"))
print(time.perf_counter() - began)
"""


def command(*arguments):
    subprocess.run([sys.executable, "-m", "styleaugmix", *map(str, arguments)], check=True, capture_output=True)


def start(data, scratch):
    print(f"First call: {statistics.median(float(in_fresh_process(FIRST_CALL)[0][0]) for _ in range(3)):.1f} s")
    print(f"--help: {statistics.median(seconds(partial(command, '--help')) for _ in range(5)):.2f} s")


FIRST_STEP = """
import sys, styleaugmix
from styleaugmix.training.classifier.trainer import ClassifierTrainer
def step(trainer, number):
    trainer.update(number)
    raise StopIteration
ClassifierTrainer.step = step
try:
    styleaugmix.train_classifier(sys.argv[1], sys.argv[2], holdout="0")
except StopIteration:
    pass
"""


def table(data, scratch):
    """From the start of Python to the end of the first step. Every row of a CSV has a file of its own."""
    patches = pq.read_table(data / "pcam" / "radboud-train.parquet")["image"].combine_chunks()
    for count in (50_000, 500_000):
        rows, folder = np.arange(count), scratch / str(count)
        known = pa.table({"label": rows % 2, "hospital": rows // 1000 % 5, "slide": rows // 1000})
        paths = [f"{row // 1000}/{row}.jpg" for row in range(count)]
        for row, path in enumerate(paths):
            if row % 1000 == 0:
                (first := folder / path).parent.mkdir(parents=True)
                first.write_bytes(patches[row // 1000]["bytes"].as_py())
            else:
                (folder / path).hardlink_to(first)
        pyarrow.csv.write_csv(known.append_column("path", [paths]), folder / "table.csv")
        with pq.ParquetWriter(
            folder / "table.parquet",
            known.append_column(pa.field("image", patches.type), pa.nulls(count, patches.type)).schema,
        ) as writer:
            for first_row in range(0, count, 1000):
                writer.write_table(known.slice(first_row, 1000).append_column("image", patches[:1000]))
        for name in ("table.csv", "table.parquet"):
            _, time, memory = in_fresh_process(FIRST_STEP, folder / name, folder / f"run-{name}")
            print(f"{count:,} rows, {name}: first step after {time:.1f} s, in {memory:.1f} GB")


def commands(data, scratch):
    patches, stains = data / "pcam" / "utrecht-train.parquet", data / "stains-open"
    for arguments in [
        ("train-translator", stains, "--steps", 100, "--out", scratch / "translator"),
        ("train", patches, "--steps", 100, "--out", scratch / "run"),
        ("predict", scratch / "run", patches, "--out", scratch / "out.csv"),
        ("audit", scratch / "run", patches, "--out", scratch / "audit"),
        ("preview", patches, "--out", scratch / "sheet.png"),
        ("restain", stains, "--out", scratch / "restained"),
        ("export", "default", "--out", scratch / "translator.onnx"),
    ]:
        print(f"{arguments[0]}: {seconds(partial(command, *arguments)):.1f} s")
