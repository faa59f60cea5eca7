"""Tiling and restaining generated slides, whose blocks are real tissue."""

import multiprocessing
from functools import partial

import numpy as np
import openslide
from PIL import Image
from support.pyramids import write_large_slide
from support.server import Server
from timing import in_fresh_process, real_tiles, seconds

TCGA_MEAN_BYTES = 1.09e9


def generated(data, path, side, mpp=0.25):
    return write_large_slide(path, side, mpp=mpp, textures=list(real_tiles(data, 31, 256, 256)))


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
            for path in paths:
                path.hardlink_to(slide)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                plain = seconds(partial(pool.map, plain_tiles, paths, 1))
            program = "import sys, time; from styleaugmix import tile_slides; began = time.perf_counter(); "
            program += "tiles = tile_slides(sys.argv[2:], sys.argv[1], workers=2); "
            program += "print(time.perf_counter() - began, sum(tiles.slides.values()))"
            (ours, tiles), _, _ = in_fresh_process(program, scratch / f"out-{mpp}-{count}", *paths)
            print(f"{count} slides at {mpp} µm/px, {tiles} tiles: {float(ours):.2f} s, plain {plain:.2f} s")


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
