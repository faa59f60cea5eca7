import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
from PIL import Image
from support.commands import folder_contents
from support.pyramids import tissue, write_large_slide, write_slide
from support.samples import shared
from support.server import Server

import styleaugmix as sam


def corners(folder, slide):
    rows = pq.read_table(folder / "tiles" / f"{slide}.parquet").to_pylist()
    return [(row["x"], row["y"]) for row in rows]


@pytest.mark.parametrize("glass", [(243, 243, 243), (238, 229, 237)])
def test_glass_pen_and_black_go_and_faint_tissue_stays(tmp_path, glass):
    plain, pixels = tissue(1024)[:, :128].astype(float), np.full((1024, 1024, 3), glass, float)
    faint = glass * (plain / 246) ** 0.08
    pens = [plain * ink for ink in ((0.25, 0.8, 0.45), (0.15, 0.55, 1), (0.12, 0.12, 0.12))]
    for column, strip in enumerate([plain, faint, *pens, plain * 0]):
        pixels[:, 128 * column : 128 * (column + 1)] = strip
    sam.tile_slides(write_slide(tmp_path / "a.svs", pixels.astype(np.uint8)), tmp_path / "out", workers=1)
    columns = [x // 128 for x, _ in corners(tmp_path / "out", "a")]
    assert set(columns) == {0, 1} and columns.count(1) >= 6


@pytest.mark.parametrize(("mpp", "spacing"), [(0.2527, 1.0108), (0.5, 1)])
def test_tiles_are_the_slides_pixels_at_the_stated_spacing(tmp_path, mpp, spacing):
    pixels = np.asarray(Image.fromarray(tissue(256)).resize((1536, 1536), Image.Resampling.BICUBIC))
    slide = write_slide(tmp_path / "TCGA-05-4244-01Z-00-DX1.d4ff32cd.svs", pixels, mpp)
    assert sam.tile_slides(slide, tmp_path / "out", tiles=3, workers=1).slides == {"TCGA-05-4244-01Z-00-DX1": 3}
    table = sam.read_table(tmp_path / "out")
    assert [table.values(role) for role in ("domain", "patient")] == [("TCGA-05",), ("TCGA-05-4244",)]
    assert table.numbers["mpp"] == pytest.approx([spacing] * 3)
    for row, (x, y) in enumerate(corners(tmp_path / "out", "TCGA-05-4244-01Z-00-DX1")):
        expected = (
            Image.fromarray(pixels)
            .crop((x, y, x + round(128 * spacing / mpp), y + round(128 * spacing / mpp)))
            .resize((128, 128))
        )
        assert np.abs(table.image(row).astype(int) - expected).mean() < 5


def test_each_bad_slide_is_listed_and_a_rerun_does_only_what_is_missing(tmp_path):
    (slides := tmp_path / "slides").mkdir()
    good = write_slide(slides / "good.SVS", tissue(512)).read_bytes()
    write_slide(slides / "unscaled.svs", tissue(512), None)
    write_slide(slides / "coarse.svs", tissue(512), 8)
    write_slide(slides / "dark.svs", (255 - tissue(512)) * np.uint8([0, 0, 1]))
    (slides / "cut.svs").write_bytes(good[: len(good) // 2])
    (slides / "text.svs").write_text("not a slide")
    offset = tifffile.TiffFile(slides / "good.SVS").pages[0].dataoffsets[1]
    (slides / "holed.svs").write_bytes(good[:offset] + bytes(2000) + good[offset + 2000 :])
    result = sam.tile_slides(slides, tmp_path / "out", workers=1)
    causes = {
        "unscaled": "--source-mpp",
        "coarse": "too coarse",
        "dark": "fluorescence",
        "cut": "truncated",
        "text": "not a slide",
        "holed": "damaged tile",
    }
    assert list(result.slides) == ["good"] and result.failures.keys() == causes.keys()
    assert all(cause in result.failures[name] for name, cause in causes.items()), result.failures

    (slides / "good.SVS").write_text("not read again")
    assert list(sam.tile_slides(slides, tmp_path / "out", workers=1, source_mpp=1).slides) == ["good", "unscaled"]
    with pytest.raises(sam.InputError, match="size 128, not 64"):
        sam.tile_slides(slides, tmp_path / "out", size=64)


def test_slides_of_one_name_are_both_kept(tmp_path):
    for lab in ("east", "west"):
        (tmp_path / lab).mkdir()
        write_slide(tmp_path / lab / "1.svs", np.roll(tissue(256), ord(lab[0]), 0))
    assert list(sam.tile_slides([tmp_path / "east", tmp_path / "west"], tmp_path / "out", workers=1).slides) == [
        "1-east",
        "1-west",
    ]


def test_real_slides_give_tiles_or_the_right_refusal(tmp_path):
    result = sam.tile_slides(shared("slides"), tmp_path, workers=1)
    assert list(result.slides) == ["CMU-1-Small-Region", "OS-1-detail"]
    causes = {
        "TCGA-CR-7395-01A-01-TS1": "no spacing",
        "boxes": "no spacing",
        "camelyon_jpeg": "too coarse",
        "test3-DAPI": "fluorescence",
    }
    assert all(cause in result.failures[name] for name, cause in causes.items())
    assert sam.tile_slides(shared("slides"), tmp_path, workers=1, source_mpp=0.5).slides["TCGA-CR-7395-01A-01-TS1"] > 50
    table = sam.read_table(tmp_path)
    assert max((table.image(row).min(2) > 215).mean() for row in range(len(table))) < 0.75


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "TCGA-CR-7395-01A-01-TS1.svs"])
def test_a_real_slide_gives_the_same_tiles_over_http(tmp_path, name):
    with Server({f"/{name}": shared(f"slides/{name}")}) as server:
        for folder, slide in (("near", shared(f"slides/{name}")), ("far", f"{server.url}/{name}?token=1")):
            sam.tile_slides(slide, tmp_path / folder, workers=1, tiles=8, mpp=0.5, source_mpp=0.5)
    near, far = (sam.read_table(tmp_path / folder) for folder in ("near", "far"))
    assert all(np.abs(near.image(row).astype(int) - far.image(row)).mean() < 1 for row in range(8))


def test_a_remote_slide_is_read_sparingly_and_never_whole(tmp_path):
    slide = write_large_slide(tmp_path / "a.svs", 32_000)
    with Server({"/a.svs": slide}) as server:
        assert sam.tile_slides(f"{server.url}/a.svs", tmp_path / "out", workers=1).slides == {"a": 100}
    assert server.sent < 0.02 * slide.stat().st_size
    with Server({"/a.svs": write_slide(slide, tissue(256))}, faults=["ignore-range"], fault_rate=1) as server:
        assert "ignores Range" in sam.tile_slides(f"{server.url}/a.svs", tmp_path / "other", workers=1).failures["a"]


def test_dask_gives_the_tiles_of_local_processes_and_survives_a_lost_worker(tmp_path):
    from distributed import Client, LocalCluster

    slides = [write_slide(tmp_path / f"{n}.svs", np.roll(tissue(768), 20 * n, 0)) for n in range(8)]
    sam.tile_slides(slides, tmp_path / "local", tiles=10, workers=2)

    def die_in_the_first_task(marker):
        import os

        from styleaugmix.slides import cutting

        def open_or_die(*arguments, open_slide=cutting.open_slide):
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return open_slide(*arguments)
            os._exit(1)

        cutting.open_slide = open_or_die

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            client.run(die_in_the_first_task, tmp_path / "died")
        sam.tile_slides(slides, tmp_path / "dask", tiles=10, scheduler=cluster.scheduler_address)
    assert (tmp_path / "died").exists()
    assert folder_contents(tmp_path / "dask") == folder_contents(tmp_path / "local")
