"""`predict` reads data as the run did, and scores only what it honestly can."""

import numpy as np
import pytest
from PIL import Image
from support.samples import edited, read_rows, write_rows

import styleaugmix as sam
from styleaugmix.pipelines.predictions import scores_by_group


def accuracy(rows):
    return np.mean([row["label"] == row["prediction"] for row in rows])


def accuracies(predictions):
    return {group: scores["accuracy"] for group, scores in scores_by_group(predictions).items()}


def test_rows_that_were_trained_on_are_marked_and_not_scored(manifest, run, capsys):
    rows = (predictions := sam.predict(run.folder, manifest)).to_pylist()
    [validation] = {row["slide"] for row in rows[:64] if not row["trained_on"]}
    assert [row["trained_on"] for row in rows] == ["image" * (row["slide"] != validation) for row in rows[:64]] + [
        ""
    ] * 32
    assert list(accuracies(predictions)) == [f"{validation.split('-')[0]} (8 of 32)", "violet (32)"]
    assert accuracies(predictions)["violet (32)"] == accuracy(rows[64:]) and "56 of 96 rows" in capsys.readouterr().err


def test_unknown_labels_are_counted_and_named(manifest, run, tmp_path, capsys):
    def edit(rows):
        del rows[:64]
        for row in rows[:16]:
            row["label"] = "necrosis"

    predictions = sam.predict(run.folder, edited(manifest, tmp_path, edit))
    assert accuracies(predictions) == {"violet (16 of 32)": accuracy(predictions.to_pylist()[16:])}
    assert "'necrosis' (16)" in capsys.readouterr().err


def test_scores_roll_up_by_slide_and_positions_are_kept(manifest, run, tmp_path):
    def edit(rows):
        for n, row in enumerate(rows):
            row.update(slide=n % 32 // 16, x=n * 32, y=0.5, label="tumour" if n >= 80 else row["label"])

    data = edited(manifest, tmp_path, edit)
    patches = sam.predict(run.folder, data, tmp_path / "patches.csv")
    assert [(row["x"], row["y"]) for row in read_rows(tmp_path / "patches.csv")][:2] == [("0", "0.5"), ("32", "0.5")]
    slides = {(row["domain"], row["slide"]): row for row in sam.predict(run.folder, data, by="slide").to_pylist()}
    last = slides["violet", "1"]
    assert last["score_tumour"] == pytest.approx(np.mean(patches["score_tumour"][80:]), abs=2e-6)
    assert (len(slides), last["images"], last["label"], last["trained_on"]) == (6, 16, "tumour", "")
    assert (slides["rose", "0"]["label"], slides["rose", "0"]["trained_on"]) == ("", "image")
    with pytest.raises(sam.InputError, match="no patient column"):
        sam.predict(run.folder, data, by="patient")


def test_a_run_remembers_its_columns_and_spacing(manifest, tmp_path):
    def edit(rows):
        for row in rows:
            row.update(finding=row.pop("label"), label="colon")

    data = edited(manifest, tmp_path, edit)
    options = {"method": "erm", "steps": 20, "mixed_precision": False, "source_mpp": 0.25}
    run = sam.train_classifier(data, tmp_path / "run", columns=sam.Columns(label="finding"), **options).folder
    assert sam.predict(run, data)["label"].to_pylist()[:2] == ["normal", "tumour"]

    with Image.open(read_rows(data)[0]["path"]) as tile:
        tile.crop((8, 8, 24, 24)).save(tmp_path / "centre.png")
        tile.save(tmp_path / "whole.png")
    coarse = write_rows(tmp_path / "coarse.csv", [{"path": "whole.png", "mpp": 0.5}, {"path": "centre.png", "mpp": ""}])
    cut, centre = sam.predict(run, coarse, source_mpp=0.5)["score_tumour"].to_pylist()
    assert cut == centre != sam.predict(run, tmp_path / "whole.png")["score_tumour"][0].as_py()
    with pytest.raises(sam.InputError, match="covers 4 µm, and the model takes 8 µm"):
        sam.predict(run, tmp_path / "centre.png", source_mpp=0.25)


def test_only_its_own_untouched_predictions_are_replaced(manifest, run, tmp_path):
    data, out = edited(manifest, tmp_path, lambda rows: rows.__delitem__(slice(2, None))), tmp_path / "p.csv"
    for views in (0, 1):
        sam.predict(run.folder, data, out, views=views)
    write_rows(out, [row | {"checked": "yes"} for row in read_rows(out)])
    for source, overwrite, cause in ((data, False, "--overwrite"), (out, True, "the input")):
        with pytest.raises(sam.InputError, match=cause):
            sam.predict(run.folder, source, out, overwrite=overwrite)
    assert read_rows(out)[0]["checked"] == "yes"
    sam.predict(run.folder, data, out, overwrite=True)
    assert "checked" not in read_rows(out)[0]
