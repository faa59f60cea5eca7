import random
import shutil
import subprocess
import time

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from support.commands import command_line, folder_contents, run_command
from support.encoders import write_tiny_vit
from support.features import write_trident
from support.pyramids import tissue, write_slide
from support.samples import edited, read_rows

import styleaugmix as sam
from styleaugmix.slides.opening import open_slide
from styleaugmix.slides.tiles import TileCutter

CUT = {"size": 64, "mpp": 1.0}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_tiny_vit(tmp_path_factory.mktemp("encoder") / "tiny")


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Two slides with 16 tiles of tissue each, the second much paler, beside as much glass."""
    folder = tmp_path_factory.mktemp("slides")
    uneven = (tissue(256) * np.linspace(0.55, 1, 256)[:, None, None]).astype(np.uint8)
    for name, pixels in {"a": uneven, "b": 85 + uneven[::-1] // 3 * 2}.items():
        write_slide(folder / f"{name}.svs", np.hstack([pixels, np.full_like(pixels, 245)]))
    return folder


def read(path):
    with h5py.File(path) as file:
        return {name: file[name][()] for name in file} | dict(file.attrs) | dict(file["coords"].attrs)


def tiles_at(path, corners):
    with open_slide(str(path)) as slide:
        return np.stack([slide.read(0, x, y, 64, 64) for x, y in corners.tolist()])


def is_close(first, second):
    """To within bfloat16, and far closer than two different tiles are."""
    first, second = np.asarray(first), np.asarray(second)
    return np.abs(first - second).mean() < 0.15 * np.abs(first - first.mean(0)).mean()


def test_a_slide_gets_the_features_of_its_tissue_in_tridents_layout(encoder, slides, tmp_path):
    result = sam.embed(encoder, slides, tmp_path, **CUT)
    assert (result.slides, result.failures) == ({"a": 16, "b": 16}, {})
    file = read(tmp_path / "a.h5")
    assert file["coords"].tolist() == [[x, y] for y in range(0, 256, 64) for x in range(0, 256, 64)]
    assert (file["coords"].dtype, file["features"].dtype, "restained" in file) == (np.int64, np.float32, False)
    assert is_close(sam.Encoder.load(encoder)(tiles_at(slides / "a.svs", file["coords"])), file["features"])
    stated = {"format": "features", "version": 1, "encoder": "tiny", "pooling": "cls", "mpp": 1.0}
    stated |= {"patch_size": 64, "patch_size_level0": 64, "target_magnification": 10, "level0_width": 512}
    assert {name: file[name] for name in stated} == stated


def test_each_copy_has_one_style_and_source_and_no_tile_is_read_again(
    encoder, slides, translator, tmp_path, monkeypatch
):
    reads, cut = [], TileCutter.cut
    monkeypatch.setattr(TileCutter, "cut", lambda self, corners: reads.append(len(corners)) or cut(self, corners))
    sam.embed(encoder, slides, tmp_path / "one", copies=1, **CUT)
    for_one = sum(reads)
    sam.embed(encoder, slides, tmp_path / "three", copies=3, **CUT)
    assert sum(reads) == 2 * for_one

    file, other = read(tmp_path / "three" / "a.h5"), read(tmp_path / "three" / "b.h5")
    tiles, model = tiles_at(slides / "a.svs", file["coords"]), sam.Encoder.load(encoder)
    assert file["restained"].shape == (3, 16, 48) and not is_close(file["restained"][0], file["features"])
    for style, copy in zip(torch.from_numpy(file["styles"]), file["restained"], strict=True):
        assert is_close(model(translator(tiles, style, source=tiles)), copy)
        assert not is_close(model(translator(tiles, style)), copy)  # as it would be if each tile were its own source
    assert len(np.unique(np.vstack([file["styles"], other["styles"]]), axis=0)) == 6
    assert np.array_equal(read(tmp_path / "one" / "a.h5")["restained"][0], file["restained"][0])


def test_like_brings_two_stains_together(encoder, slides, tmp_path):
    def gap(folder):
        return np.linalg.norm(read(folder / "a.h5")["features"].mean(0) - read(folder / "b.h5")["features"].mean(0))

    Image.fromarray(tissue(128)).save(reference := tmp_path / "reference.png")
    sam.embed(encoder, slides, tmp_path / "plain", **CUT)
    sam.embed(encoder, slides, tmp_path / "alike", like=reference, **CUT)
    assert gap(tmp_path / "alike") < gap(tmp_path / "plain") / 2
    assert "restained" not in read(tmp_path / "alike" / "a.h5")
    with pytest.raises(sam.InputError, match="Choose one"):
        sam.embed(encoder, slides, tmp_path / "both", like=reference, copies=1)


def test_a_coordinate_file_chooses_the_tiles_and_their_extent(encoder, slides, tmp_path):
    write_trident(coords := tmp_path / "a_patches.h5", np.zeros((1, 1)))
    with h5py.File(coords, "r+") as file:
        del file["coords"]
        file["coords"] = [[300, 7], [5, 100]]
        file["coords"].attrs["patch_size_level0"] = 64
    sam.embed(encoder, slides / "a.svs", tmp_path / "out", coords=coords)
    file = read(tmp_path / "out" / "a.h5")
    assert (file["coords"].tolist(), file["patch_size_level0"], file["mpp"]) == ([[300, 7], [5, 100]], 64, 2.0)


def test_patches_go_into_their_slides_files(encoder, manifest, tmp_path):
    def reuse_ids(rows):
        for n, row in enumerate(rows):
            row |= {"slide": row["slide"][-1] if n >= 32 else f"a/{row['slide']}", "x": n, "y": 7, "mpp": 0.25}

    table = edited(manifest, tmp_path, reuse_ids)
    result = sam.embed(encoder, table, tmp_path / "out", copies=1)
    rows = read_rows(table)
    assert len(result.slides) == 12 and {"a_rose-0", f"0-{rows[32]['hospital']}"} <= result.slides.keys()
    file = read(tmp_path / "out" / "a_rose-1.h5")
    assert file["coords"].tolist() == [[n, 7] for n in range(8, 16)] and file["mpp"] == 0.25
    assert is_close(sam.Encoder.load(encoder)([Image.open(row["path"]) for row in rows[8:16]]), file["features"])
    assert [name.decode() for name in file["images"]] == [row["path"] for row in rows[8:16]]


def test_patches_that_name_no_slide_share_one_file(encoder, manifest, tmp_path):
    result = sam.embed(encoder, manifest, tmp_path, columns=sam.Columns(slide="none"), copies=1)
    assert result.slides == {"patches": 96} and len(np.unique(read(tmp_path / "patches.h5")["coords"], axis=0)) == 96


@pytest.mark.parametrize("change", [{"copies": 1}, {"mpp": 2.0}, {"size": 32}, {"pooling": "cls+mean"}])
def test_other_settings_are_refused(encoder, slides, tmp_path, change):
    sam.embed(encoder, slides / "a.svs", tmp_path, **CUT)
    with pytest.raises(sam.InputError, match=f"was started with {next(iter(change))}"):
        sam.embed(encoder, slides, tmp_path, **CUT | change)


def test_changed_data_is_refused_but_a_corrected_label_is_not(encoder, manifest, slides, tmp_path):
    table = edited(manifest, tmp_path, lambda rows: None)
    sam.embed(encoder, table, tmp_path / "patches")
    sam.embed(encoder, edited(manifest, tmp_path, lambda rows: rows[0].update(label="tumour")), tmp_path / "patches")
    with pytest.raises(sam.InputError, match="different data"):
        changed = edited(manifest, tmp_path, lambda rows: rows[50].update(path=rows[51]["path"]))
        sam.embed(encoder, changed, tmp_path / "patches")

    sam.embed(encoder, shutil.copy(slides / "a.svs", tmp_path), tmp_path / "slides", **CUT)
    before = folder_contents(tmp_path / "slides")
    result = sam.embed(encoder, shutil.copy(slides / "b.svs", tmp_path / "a.svs"), tmp_path / "slides", **CUT)
    assert "before it changed" in result.failures["a"] and folder_contents(tmp_path / "slides") == before


def test_a_kill_resumes_to_the_same_files_and_a_bad_slide_fails_alone(encoder, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for n in range(8):
        write_slide(folder / f"{n}.svs", np.roll(tissue(512), 9 * n, 0))
    (folder / "3.svs").write_bytes(b"not a slide")
    arguments = ["embed", encoder, folder, "--size", 32, "--mpp", 1, "--copies", 1, "--out", out := tmp_path / "out"]
    with subprocess.Popen(command_line(*arguments), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "0.h5").exists():
            time.sleep(0.005)
        time.sleep(random.Random(0).uniform(0, 0.1))
        process.kill()
    assert not (out / "7.h5").exists()
    first_written = (out / "0.h5").stat().st_mtime_ns
    resumed = run_command(*arguments)
    assert resumed.returncode == 1 and "Left out 3" in resumed.stderr and "from 7 slides" in resumed.stdout
    sam.embed(encoder, folder, tmp_path / "whole", size=32, mpp=1, copies=1)
    assert folder_contents(out) == folder_contents(tmp_path / "whole")
    assert (out / "0.h5").stat().st_mtime_ns == first_written


def test_a_cluster_gives_the_same_features(encoder, slides, tmp_path):
    distributed = pytest.importorskip("distributed")
    sam.embed(encoder, slides, tmp_path / "here", copies=1, **CUT)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        sam.embed(encoder, slides, tmp_path / "there", copies=1, scheduler=cluster.scheduler_address, **CUT)
    assert folder_contents(tmp_path / "there") == folder_contents(tmp_path / "here")
