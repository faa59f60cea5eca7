"""Tiling, scoring and restaining generated slides, whose blocks are real tissue."""

import csv
import multiprocessing
import shutil
import statistics
from functools import partial

import numpy as np
import openslide
import tifffile
from PIL import Image
from support.pyramids import write_large_slide, write_slide
from support.server import Server
from timing import in_fresh_process, real_tiles, seconds

import styleaugmix as sam

PCAM_MPP = 0.972
TCGA_MEAN_BYTES = 1.09e9


def generated(data, path, side, mpp=0.25):
    return write_large_slide(path, side, mpp=mpp, textures=list(real_tiles(data, 31, 256, 256)))


def distinct_copy(slide, path, number):
    """Exact copies would be tiled once. So each has its own last bytes, and to save disk, holes in level 0."""
    with tifffile.TiffFile(slide) as tiff, slide.open("rb") as source, path.open("wb") as copy:
        offsets = tiff.pages.first.dataoffsets
        copy.write(source.read(offsets[1]))
        copy.seek(source.seek(offsets[-1]))
        shutil.copyfileobj(source, copy)
        copy.write(b"%d" % number)


def plain_tiles(path):
    """The usual loop: find tissue in a thumbnail, then read, check and save tiles at random places in it."""
    slide, rng, kept = openslide.OpenSlide(path), np.random.default_rng(0), 0
    downsample = 1 / float(slide.properties["openslide.mpp-x"])
    level = slide.get_best_level_for_downsample(downsample * 1.1)
    span = round(128 * downsample / slide.level_downsamples[level])
    places = np.argwhere(np.asarray(slide.get_thumbnail((1024, 1024)).convert("L")) < 220) * slide.dimensions[0] / 1024
    while kept < 100:
        y, x = places[rng.integers(len(places))].astype(int)
        tile = (
            slide.read_region((x, y), level, (span, span)).convert("RGB").resize((128, 128), Image.Resampling.LANCZOS)
        )
        if (np.asarray(tile.convert("L")) < 220).mean() >= 0.5:
            tile.save(f"{path}-{kept}.jpg", quality=95, subsampling=0)
            kept += 1


def tile(data, scratch):
    for mpp in (0.25, 0.2527):
        slide = generated(data, scratch / f"{mpp}.svs", 50_000, mpp)
        for count in (8, 80):
            paths = [scratch / f"{mpp}-{count}-{n}.svs" for n in range(count)]
            for number, path in enumerate(paths):
                distinct_copy(slide, path, number)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                plain = seconds(partial(pool.map, plain_tiles, paths, 1))
            program = "import sys, time; from styleaugmix import tile_slides; began = time.perf_counter(); "
            program += "tiles = tile_slides(sys.argv[2:], sys.argv[1], workers=2); "
            program += "print(time.perf_counter() - began, sum(tiles.slides.values()))"
            (ours, tiles), _, _ = in_fresh_process(program, scratch / f"out-{mpp}-{count}", *paths)
            print(f"{count} slides at {mpp} µm/px, {tiles} tiles: {float(ours):.2f} s, plain {plain:.2f} s")
            for path in paths:
                path.unlink()


def remote(data, scratch):
    slide = generated(data, scratch / "a.svs", 50_000)
    with Server({"/a.svs": slide}) as server:
        program = "import sys, styleaugmix; print(styleaugmix.tile_slides(*sys.argv[1:], workers=1).slides['a'])"
        [tiles], _, memory = in_fresh_process(program, f"{server.url}/a.svs", scratch / "out")
    size = slide.stat().st_size
    print(f"{tiles} tiles read {server.sent / 1e6:.1f} of {size / 1e6:.0f} MB ({server.sent / size:.2%})")
    print(f"That took {len(server.requests)} requests and {memory:.2f} GB of memory")
    print(
        f"1000 slides of TCGA's mean size would take {server.sent / size * TCGA_MEAN_BYTES / 1e6:.1f} GB at that share"
    )


COPY = """
import pathlib, sys
from styleaugmix.slides.opening import open_slide
from styleaugmix.slides.pyramid import write_pyramid
with open_slide(sys.argv[1]) as slide:
    size = slide.levels[0].width, slide.levels[0].height
    write_pyramid(pathlib.Path(sys.argv[2]), lambda *region: slide.read(0, *region), *size, slide.mpp)
"""


def slide(data, scratch):
    source = generated(data, scratch / "a.svs", 40_000)
    _, copy, _ = in_fresh_process(COPY, source, scratch / "copy.tif")
    _, ours, memory = in_fresh_process(
        "import sys, styleaugmix; styleaugmix.restain_files(*sys.argv[1:])", source, scratch / "out.tif"
    )
    print(
        f"40,000 px a side: restained in {ours:.0f} s and {memory:.2f} GB; copied in {copy:.0f} s: {ours / copy:.2f}x"
    )


PLAIN_PREDICT = """
import sys, time, numpy as np, openslide, torch, styleaugmix as sam
from PIL import Image
from torchvision.transforms.functional import to_tensor

class Tiles(torch.utils.data.Dataset):
    def __init__(self, path):
        self.slide = slide = openslide.OpenSlide(path)
        downsample = 1 / float(slide.properties["openslide.mpp-x"])
        self.level, pitch = slide.get_best_level_for_downsample(downsample * 1.01), round(96 * downsample)
        self.span = round(pitch / slide.level_downsamples[self.level])
        grid = slide.get_thumbnail((1024, 1024)).convert("L").resize([side // pitch for side in slide.dimensions])
        self.corners = (np.argwhere(np.asarray(grid) < 230)[:, ::-1] * pitch).tolist()
    def __len__(self):
        return len(self.corners)
    def __getitem__(self, n):
        tile = self.slide.read_region(self.corners[n], self.level, (self.span, self.span)).convert("RGB")
        return to_tensor(tile.resize((96, 96), Image.Resampling.LANCZOS))

load = sam.Classifier.load
began = time.perf_counter()
classifier = load(sys.argv[1])
loader = torch.utils.data.DataLoader(Tiles(sys.argv[2]), 64, num_workers=int(sys.argv[3]))
with torch.no_grad():
    scores = torch.cat([classifier(images).softmax(1) for images in loader])
print(len(scores), time.perf_counter() - began)
"""

OUR_PREDICT = """
import sys, time, styleaugmix as sam
from styleaugmix.pipelines import predict_slides as module
from styleaugmix.slides import openslide_reader, tiff_reader

inside, score = 0, module.batch_probabilities
def timed(*arguments):
    global inside
    began = time.perf_counter()
    scores = score(*arguments)
    inside += time.perf_counter() - began
    return scores
module.batch_probabilities, predict = timed, sam.predict

began = time.perf_counter()
[tiles] = predict(*sys.argv[1:])["tiles"].to_pylist()
print(tiles, time.perf_counter() - began, inside)
"""


def pcam_run(data, folder, **options):
    sam.train_classifier(data / "pcam" / "radboud-train.parquet", folder, **options)
    return folder


def predict(data, scratch):
    """Both sides leave imports out, and include loading the run and finding the tissue. Ours also writes files."""
    run = pcam_run(data, scratch / "run", steps=2, source_mpp=1)
    for side, mpp in ((50_000, 0.25), (25_000, 0.5)):
        slide, rates = generated(data, scratch / f"{side}.svs", side, mpp), {"ours": [], "0": [], "2": []}
        for turn in range(3):
            (tiles, total, _), _, memory = in_fresh_process(OUR_PREDICT, run, slide, scratch / f"out-{side}-{turn}")
            rates["ours"].append(int(tiles) / float(total))
            for workers in "02":
                (count, total), _, _ = in_fresh_process(PLAIN_PREDICT, run, slide, workers)
                rates[workers].append(int(count) / float(total))
        ours, alone, loaders = map(statistics.median, rates.values())
        print(
            f"small-cnn, {side:,} px at {mpp} µm/px, {tiles} tiles (plain: {count}), {memory:.2f} GB: "
            f"{ours:.0f} a second; plain {alone:.0f}, or {loaders:.0f} with two workers: "
            f"{ours / max(alone, loaders):.1f}x"
        )


def predict_encoder(data, scratch):
    run = pcam_run(data, scratch / "run", steps=2, source_mpp=1, backbone="dinov2-small")
    slide = generated(data, scratch / "a.svs", 50_000)
    (tiles, total, inside), _, memory = in_fresh_process(OUR_PREDICT, run, slide, scratch / "out")
    outside = 1 - float(inside) / float(total)
    print(f"dinov2-small, {tiles} tiles in {float(total):.1f} s and {memory:.2f} GB: {outside:.1%} outside the network")


def heat_map(data, scratch):
    """A slide of the other hospital's patches, with tumour on the right, shifted off the grid."""
    from sklearn.metrics import roc_auc_score

    run = pcam_run(data, scratch / "run", steps=1500, source_mpp=PCAM_MPP)
    table = sam.read_table(data / "pcam" / "utrecht-val.parquet")
    labels = np.array(table.columns["label"].texts())
    sides = [np.stack([table.image(row) for row in np.flatnonzero(labels == label)[:300]]) for label in "01"]
    pixels = np.hstack([side.reshape(20, 15, 96, 96, 3).swapaxes(1, 2).reshape(1920, 1440, 3) for side in sides])
    pixels = np.pad(pixels, ((230, 230), (230, 230), (0, 0)), constant_values=243)
    sam.predict(run, write_slide(scratch / "a.svs", pixels, PCAM_MPP), scratch / "out")
    with (scratch / "out" / "tiles.csv").open() as file:
        xs, scores = np.array([(row["x"], row["score_1"]) for row in csv.DictReader(file)], float).T
    right = xs + 48 > 230 + 1440
    print(
        f"{len(xs)} tiles: a mean tumour score of {scores[right].mean():.2f} on the tumour side and "
        f"{scores[~right].mean():.2f} on the other; AUROC {100 * roc_auc_score(right, scores):.1f}"
    )
