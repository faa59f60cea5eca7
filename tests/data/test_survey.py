"""Images are read as they look, and known by their content."""

import multiprocessing
import os
import pickle
import shutil
import time

import imagecodecs
import numpy as np
import pytest
import tifffile
import xxhash
from PIL import Image
from support.samples import noise, png, write_images, write_parquet, write_table

import styleaugmix as sam
from styleaugmix.data import survey


@pytest.fixture
def decoded(monkeypatch, tmp_path_factory):
    """What the first pass decodes, with an empty cache."""
    monkeypatch.setenv("STYLEAUGMIX_CACHE", str(tmp_path_factory.mktemp("cache")))
    seen, decode = [], survey.pixels_of
    monkeypatch.setattr(survey, "pixels_of", lambda content: seen.append(content) or decode(content))
    return seen


def settle():
    time.sleep(0.06)  # a file is known by its times only once it is this old


def test_an_image_is_known_by_its_pixels_in_any_format(tmp_path):
    pixels = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
    for name in ("a.png", "b.bmp", "c.tif"):
        Image.fromarray(pixels).save(tmp_path / name)
    Image.fromarray(pixels.reshape(6, 4, 3)).save(tmp_path / "d.png")
    table = sam.read_table(tmp_path).surveyed()
    expected = [xxhash.xxh3_64_intdigest(bytes(range(72)), (h << 32) + w) for h, w in [(4, 6)] * 3 + [(6, 4)]]
    assert table.digests.tolist() == expected and table.sizes.tolist() == [[4, 6]] * 3 + [[6, 4]]


@pytest.mark.parametrize("kind", ["files", "parquet"])
def test_reading_decodes_nothing_and_a_second_pass_decodes_nothing(tmp_path, decoded, kind):
    data = write_table(tmp_path, 30) if kind == "files" else write_parquet(tmp_path / "a.parquet", range(30))
    settle()
    table = sam.read_table(data)
    assert not decoded
    part, whole = table[np.array([20, 3, 3])].surveyed(), table.surveyed()
    assert len(decoded) == 30 and part.digests.tolist() == whole.digests[[20, 3, 3]].tolist()
    assert sam.read_table(data).fingerprint() == whole.fingerprint() and len(decoded) == 30


@pytest.mark.parametrize("wait", [settle, lambda: None])
def test_a_change_that_keeps_the_size_and_the_time_is_seen(tmp_path, wait):
    Image.fromarray(noise(0)).save(path := tmp_path / "a.bmp")
    wait()
    before, status = sam.read_table(tmp_path).fingerprint(), path.stat()
    Image.fromarray(noise(1)).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    wait()
    assert path.stat().st_size == status.st_size and sam.read_table(tmp_path).fingerprint() != before


def test_the_fingerprint_covers_every_image_and_column_but_not_the_place(tmp_path):
    def fingerprint(label=0, mpp=1):
        table = write_table(tmp_path / "a", 40, label=lambda n: label * (n == 1), mpp=lambda n: mpp ** (n == 1))
        return sam.read_table(table).fingerprint()

    others, first = {fingerprint(label=1), fingerprint(mpp=2)}, fingerprint()
    moved = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert sam.read_table(moved / "table.csv").fingerprint() == first
    (moved / "img/1.png").write_bytes(png(noise(99)))
    assert len({first, *others, sam.read_table(moved / "table.csv").fingerprint()}) == 4


def test_a_cache_that_is_damaged_or_cannot_be_written_costs_only_time(tmp_path, decoded, monkeypatch):
    data = write_table(tmp_path, 5)
    settle()
    expected = sam.read_table(data).fingerprint()
    [cached] = survey.cache_file("images", "").parent.glob("*.zip")
    content = bytearray(cached.read_bytes())
    content[50] ^= 1
    cached.write_bytes(content)
    assert sam.read_table(data).fingerprint() == expected
    monkeypatch.setenv("STYLEAUGMIX_CACHE", str(data / "under-a-file"))
    assert sam.read_table(data).fingerprint() == expected and len(decoded) == 15


def test_all_bad_images_are_named_together_and_the_good_ones_are_remembered(tmp_path, decoded):
    write_images(tmp_path, [f"{n:02}.png" for n in range(20)])
    (tmp_path / "03.png").write_bytes(png(noise(0))[:100])
    Image.new("L", (8, 8)).save(tmp_path / "11.png")
    (tmp_path / "19.png").write_bytes(b"")
    settle()
    with pytest.raises(sam.InputError, match=r"(?s)3 images.*03\.png is damaged.*11\.png is grey.*19\.png is damaged"):
        sam.read_table(tmp_path).surveyed()
    for name in ("03", "11", "19"):
        (tmp_path / f"{name}.png").unlink()
    assert len(sam.read_table(tmp_path).content()) == 17 and len(decoded) == 20


def test_worker_processes_find_what_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_WORK_WORTH_PROCESSES", 0)
    monkeypatch.setattr(survey, "_WORK_IN_A_PORTION", 30_000)
    table = sam.read_table(write_parquet(tmp_path / "a.parquet", range(60), row_group_size=25))
    assert table.content().tolist() == [xxhash.xxh3_64_intdigest(noise(n).tobytes(), 8 << 32 | 8) for n in range(60)]


def test_a_table_gives_the_right_images_after_a_fork_and_after_pickling(tmp_path):
    table = sam.read_table(write_parquet(tmp_path / "a.parquet", range(200), row_group_size=10)).surveyed()
    table.image(0)

    def check(table, seed):
        assert all(np.array_equal(table.image(n), noise(n)) for n in np.random.default_rng(seed).permutation(200))

    workers = [multiprocessing.get_context("fork").Process(target=check, args=(table, seed)) for seed in range(3)]
    for worker in workers:
        worker.start()
    check(table, 3)
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 3
    check(copy := pickle.loads(pickle.dumps(table)), 4)
    assert np.array_equal(copy.digests, table.digests)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_an_image_is_turned_as_its_exif_data_says(tmp_path, suffix):
    exif, pixels = Image.Exif(), noise(0)[:5]
    exif[274] = 6  # the top of the picture is at the left of the data
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}", exif=exif, lossless=True)
    assert np.array_equal(sam.read_table(tmp_path).image(0), np.rot90(pixels, -1))


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 100, 200, 255], [0, 0, 0, 51]]], np.uint8)).save(tmp_path / "a.png")
    Image.fromarray(np.array([[[0, 0, 0], [0, 100, 200]]], np.uint8)).save(tmp_path / "b.png", transparency=(0, 0, 0))
    table = sam.read_table(tmp_path)
    assert table.image(0).tolist() == [[[255] * 3, [0, 100, 200], [204] * 3]]
    assert table.image(1).tolist() == [[[255] * 3, [0, 100, 200]]]


def test_twelve_bits_stored_in_sixteen_are_refused(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(noise(0).astype(np.uint16) * 16))
    tifffile.imwrite(tmp_path / "b.tif", noise(0).astype(np.uint16) * 16, photometric="rgb")
    with pytest.raises(sam.InputError, match=r"(?s)a\.png is nearly black.*b\.tif is nearly black"):
        sam.read_table(tmp_path).surveyed()
