"""Start-up, large tables, and each command from start to end."""

import os
import statistics
import subprocess
import sys
from functools import partial
from itertools import islice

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
    os.environ["STYLEAUGMIX_CACHE"] = str(scratch / "cache")
    cold, *warm = (float(in_fresh_process(FIRST_CALL)[0][0]) for _ in range(4))
    print(f"A process's first call: {statistics.median(warm):.1f} s, or {cold:.1f} s with nothing in the cache")
    os.environ["STYLEAUGMIX_CACHE"] = str(scratch / "another cache")
    small, _ = write_tables(data, scratch / "small", 3000)
    cold, *warm = (in_fresh_process(FIRST_STEP, small, scratch / f"run-{turn}", at_once=True)[1] for turn in range(4))
    print(f"train's first step on 3,000 images: {statistics.median(warm):.1f} s, or {cold:.1f} s with nothing cached")
    print(f"--help: {statistics.median(seconds(partial(command, '--help')) for _ in range(5)):.2f} s")


FIRST_STEP = """
import sys
from styleaugmix import cli
def until_first_step(prog_name, app=cli.app):
    from styleaugmix.training.classifier.trainer import ClassifierTrainer
    def step(trainer, number):
        trainer.update(number)
        raise StopIteration
    ClassifierTrainer.step = step
    app(["train", sys.argv[1], "--out", sys.argv[2], "--holdout", "0"])
cli.app = until_first_step
try:
    cli.main()
except StopIteration:
    pass
"""


FIRST_PASS = """
import io, os, sys, time, numpy, torch, styleaugmix
from PIL import Image
from styleaugmix.data.stores import FileStore
table = styleaugmix.read_table(sys.argv[1])
def decode_each():
    if isinstance(table.store, FileStore):
        files = table.store.files(table.rows)
    else:
        import pyarrow.parquet
        batches = pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches(256, columns=["image"])
        files = (io.BytesIO(image) for batch in batches for image in batch[0].to_pylist())
    for file in files:
        numpy.asarray(Image.open(file).convert("RGB"))
for call in (decode_each, table.surveyed):
    began, used = time.perf_counter(), sum(os.times()[:4])
    call()
    print(time.perf_counter() - began, sum(os.times()[:4]) - used)
"""


def distinct_patches(data, count):
    """Real JPEG patches, each in versions with other quantisation steps, and so with other pixels unless it is flat."""
    patches = [row["bytes"] for row in pq.read_table(data / "pcam" / "radboud-train.parquet")["image"].to_pylist()]
    for row in range(count):
        version, number = divmod(row, len(patches))
        patch = bytearray(patches[number])
        steps = patch.index(b"\xff\xdb") + 6
        patch[steps] += version % 10
        patch[steps + 1] += version // 10
        yield bytes(patch)


def write_tables(data, folder, count):
    """The same rows as a CSV, in which each has a file of its own, and as a Parquet file."""
    rows, images = np.arange(count), distinct_patches(data, count)
    known = pa.table({"label": rows % 2, "hospital": rows // 1000 % 5, "slide": rows // 1000})
    paths = [f"{row // 1000}/{row}.jpg" for row in range(count)]
    folder.mkdir()
    pyarrow.csv.write_csv(known.append_column("path", [paths]), folder / "table.csv")
    with pq.ParquetWriter(folder / "table.parquet", known.schema.append(pa.field("image", pa.binary()))) as writer:
        for first in range(0, count, 1000):
            (folder / paths[first]).parent.mkdir()
            some = list(islice(images, 1000))
            for path, image in zip(paths[first : first + 1000], some, strict=True):
                (folder / path).write_bytes(image)
            writer.write_table(known.slice(first, 1000).append_column("image", [some]))
    return folder / "table.csv", folder / "table.parquet"


def table(data, scratch):
    """The first pass beside decoding each image once with Pillow; then a rerun, to the end of its first step."""
    os.environ["STYLEAUGMIX_CACHE"] = str(scratch / "cache")
    for count in (50_000, 500_000):
        for path in write_tables(data, scratch / str(count), count):
            plain, plain_cpu, ours, our_cpu = map(float, in_fresh_process(FIRST_PASS, path)[0])
            print(
                f"{count:,} rows, {path.name}: first pass {ours:.1f} s ({our_cpu:.1f} s of CPU), "
                f"decoding {plain:.1f} s ({plain_cpu:.1f} s of CPU)"
            )
            _, time, memory = in_fresh_process(FIRST_STEP, path, scratch / f"run-{count}-{path.name}", at_once=True)
            print(f"{count:,} rows, {path.name}: a rerun's first step after {time:.1f} s, in {memory:.1f} GB")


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
