import csv
import json
import random
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from support import slide_formats as formats
from support.commands import command_line, folder_contents
from support.pyramids import tissue, write_slide

import styleaugmix as sam
from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch
from styleaugmix.pipelines.predict_slides import PREDICTIONS_FORMAT
from styleaugmix.slides.maps import TileLayout, write_class_map
from styleaugmix.slides.slide import Box
from styleaugmix.slides.telling import are_slides

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    sam.train_classifier(manifest, folder, holdout="violet", method="erm", steps=60, source_mpp=1)
    return folder


@pytest.fixture(scope="module")
def halves():
    """Patches of 32 px on glass: eight rows, of six normal ones and then six of tumour."""
    rng = np.random.default_rng(1)
    rows = [np.hstack([synthetic_patch(HOSPITALS["rose"], n >= 6, rng, 32) for n in range(12)]) for _ in range(8)]
    return np.pad(np.vstack(rows), ((64, 64), (32, 96), (0, 0)), constant_values=243)


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_tables_the_heat_map_and_the_geojson_agree_on_the_tumour_side(run, halves, tmp_path):
    doubled = halves.repeat(2, 0).repeat(2, 1)
    result = sam.predict(run, write_slide(tmp_path / "=a.svs", doubled, 0.5), tmp_path / "out")
    tiles = rows_of(tmp_path / "out" / "tiles.csv")
    corners = [(int(row["x"]), int(row["y"])) for row in tiles]
    assert corners == [(x, y) for y in range(128, 640, 64) for x in range(64, 832, 64)]
    assert {(row["slide"], row["width"], row["height"]) for row in tiles} == {("'=a", "64", "64")}

    scores = np.array([float(row["score_tumour"]) for row in tiles])
    patches = torch.from_numpy(np.stack([halves[y // 2 :, x // 2 :][:32, :32] for x, y in corners]))
    expected = sam.Classifier.load(run)(patches.permute(0, 3, 1, 2)).softmax(1)[:, 1].detach().numpy()
    assert np.abs(scores - expected).mean() < 0.03
    assert scores.reshape(8, 12)[:, 6:].mean() > 0.5 > scores.reshape(8, 12)[:, :6].mean()

    [summary] = result.to_pylist()
    assert (summary["slide"], summary["tiles"], summary["max_tumour"]) == ("=a", 96, scores.max())
    assert [summary["score_tumour"], summary["share_tumour"]] == pytest.approx(
        [scores.mean(), (scores > 0.5).mean()], abs=1e-5
    )
    assert float(rows_of(tmp_path / "out" / "slides.csv")[0]["score_tumour"]) == summary["score_tumour"]

    heat = np.asarray(Image.open(tmp_path / "out" / "heat-maps" / "=a.png")).astype(int)
    redness = heat[..., 0] - heat[..., 2]
    assert redness[128:640, 448:832].mean() > redness[128:640, 64:448].mean() + 50 and not redness[:100].any()

    features = json.loads((tmp_path / "out" / "geojson" / "=a.geojson").read_text())["features"]
    assert features[0]["geometry"]["coordinates"] == [[[64, 128], [128, 128], [128, 192], [64, 192], [64, 128]]]
    for feature, row in zip(features, tiles, strict=True):
        properties = feature["properties"]
        assert (properties["objectType"], properties["classification"]["name"]) == ("tile", row["prediction"])
        assert properties["measurements"]["score_tumour"] == float(row["score_tumour"])


def test_geojson_starts_at_the_scanned_area_as_qupath_does_and_the_table_at_the_canvas(run, tmp_path):
    sam.predict(run, formats.leica(tmp_path), tmp_path / "out")
    first = rows_of(tmp_path / "out" / "tiles.csv")[0]
    [feature, *_] = json.loads((tmp_path / "out" / "geojson" / "a.geojson").read_text())["features"]
    assert (first["x"], first["y"]) == ("768", "256") and feature["geometry"]["coordinates"][0][0] == [256, 0]


def test_restained_views_change_a_slides_scores_alike_in_any_company(run, halves, tmp_path):
    first, second = (write_slide(tmp_path / f"{n}.svs", np.roll(halves, 32 * n, 0)) for n in (0, 1))
    alone = sam.predict(run, second, tmp_path / "alone", views=1).to_pylist()
    assert sam.predict(run, [first, second], tmp_path / "both", views=1).to_pylist()[1:] == alone
    assert sam.predict(run, second, tmp_path / "plain").to_pylist() != alone


def test_a_network_that_sees_a_crop_still_sees_all_the_tissue(run, halves, tmp_path):
    classifier = sam.Classifier.load(run)
    settings = replace(classifier.description.settings, size=(64, 64), crop=32)
    classifier.description = replace(classifier.description, settings=settings)
    assert sam.predict(classifier, write_slide(tmp_path / "a.svs", halves), tmp_path / "out")["tiles"][0].as_py() == 96


def test_each_of_many_classes_has_its_own_colour(tmp_path):
    layout = TileLayout(np.array([[10 * n, 0] for n in range(5)]), (10, 10), Box(0, 0, 50, 10))
    write_class_map(tmp_path / "a.png", Image.new("RGB", (50, 10), "white"), layout, np.eye(5), list("abcde"))
    colours = np.asarray(Image.open(tmp_path / "a.png"))[5, 5:50:10].astype(int)
    assert (np.abs(colours[:, None] - colours).max(2) + 255 * np.eye(5)).min() > 30


def test_a_run_with_no_spacing_needs_one_and_another_run_needs_another_folder(run, halves, tmp_path):
    slide = write_slide(tmp_path / "a.svs", halves)
    with pytest.raises(sam.InputError, match="Pass --mpp"):
        sam.predict(STORED / "version-1" / "run", slide, tmp_path / "out")
    assert len(sam.predict(STORED / "version-1" / "run", slide, tmp_path / "out", mpp=1)) == 1
    with pytest.raises(sam.InputError, match="different classifier"):
        sam.predict(run, slide, tmp_path / "out")
    with pytest.raises(sam.InputError, match="Give a folder"):
        sam.predict(run, slide, tmp_path / "out.csv")


def test_a_changed_slide_keeps_no_stale_score_and_an_edited_table_is_kept(run, halves, tmp_path):
    slides, out = [write_slide(tmp_path / f"{n}.svs", np.roll(halves, 32 * n, 0)) for n in (0, 1)], tmp_path / "out"
    sam.predict(run, slides, out)
    write_slide(slides[1], halves[::-1])
    assert sam.predict(run, slides, out)["slide"].to_pylist() == ["0"]
    assert list(PREDICTIONS_FORMAT.read(out / "predictions.json").failures) == ["1"]
    (out / "slides.csv").write_text("my notes")
    with pytest.raises(sam.InputError, match="--overwrite"):
        sam.predict(run, slides, out)


def test_patches_are_not_taken_for_slides_nor_slides_for_patches(manifest, tmp_path):
    def folder(name, side, **options):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "a.tif", tissue(side), **options)
        return tmp_path / name

    tiled_patches, tiled_slide = folder("a", 256, tile=(64, 64)), folder("b", 1024, tile=(64, 64))
    plain, mixed = folder("c", 1024), folder("d", 96)
    write_slide(mixed / "b.svs", tissue(256))
    (tiled_patches / "damaged.tif").write_text("no image")
    for out in (None, "scores.csv", "scores"):
        assert not any(are_slides(data, 96, out) for data in (manifest, manifest.parent, tiled_patches))
        assert all(are_slides(data, 96, out) for data in (tiled_slide, mixed / "b.svs", [mixed / "b.svs"]))
        assert [are_slides(data, 96, out) for data in (plain, mixed)] == [out == "scores"] * 2


def test_the_command_goes_past_a_bad_slide_and_resumes_from_a_kill_to_the_same_files(run, tmp_path):
    (slides := tmp_path / "slides").mkdir()
    for n in range(10):
        write_slide(slides / f"{n}.svs", np.roll(tissue(1024), n, 0))
    (slides / "3-bad.svs").write_text("not a slide")
    sam.predict(run, slides, tmp_path / "calm")
    command = command_line("predict", run, slides, "--out", tmp_path / "rough")
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (tmp_path / "rough" / "records" / "1.json").exists():
            time.sleep(0.002)
        time.sleep(random.Random(0).uniform(0, 0.05))
        process.kill()
    assert not (tmp_path / "rough" / "predictions.json").exists()
    kept = (tmp_path / "rough" / "scores" / "0.parquet").stat().st_mtime_ns
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.returncode == 1 and "Left out 3-bad" in resumed.stderr
    assert (tmp_path / "rough" / "scores" / "0.parquet").stat().st_mtime_ns == kept
    assert folder_contents(tmp_path / "rough") == folder_contents(tmp_path / "calm")


def test_stored_predictions_take_another_slide(tmp_path):
    out = shutil.copytree(STORED / "version-2" / "predictions", tmp_path / "out")
    before = rows_of(out / "slides.csv")
    assert PREDICTIONS_FORMAT.read(out / "predictions.json").slides == ("a",)
    slide = write_slide(tmp_path / "b.svs", tissue(64))
    sam.predict(STORED / "version-1" / "run", slide, out, mpp=1, overwrite=True)
    assert rows_of(out / "slides.csv")[:-1] == before
