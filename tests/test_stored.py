"""What a release saved must open in every later one. Never remake `stored/`: add a folder for a new version.

Its contents were made from synthetic data. `expected.json` holds what they gave when they were saved.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import styleaugmix as sam


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def expected(stored, name):
    return json.loads((stored / "expected.json").read_text())[name]


def tiles_of(stored):
    table = sam.read_table(stored / "tiles")
    return np.stack([table.image(row) for row in range(len(table))])


def test_a_tile_set_opens(stored):
    assert sam.read_table(stored / "tiles").columns["slide"].texts() == expected(stored, "slides")
    assert np.allclose(tiles_of(stored).mean((1, 2)), expected(stored, "tiles"), atol=0.5)


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_a_translator_and_its_saved_style_restain_as_they_did(stored, preset):
    translator = sam.Translator.load(stored / preset)
    style = translator.load_styles(stored / f"{preset}-style.json")
    assert np.allclose(translator.style_named("a"), style[0], atol=1e-4)
    assert np.allclose(translator(tiles_of(stored), style)[0, ::8, ::8], expected(stored, preset), atol=2)


def test_a_run_predicts_as_it_did(stored):
    scores = sam.predict(stored / "run", stored / "tiles")["score_tumour"]
    assert np.allclose(scores, expected(stored, "run"), atol=1e-3)


@pytest.mark.parametrize(
    ("record", "load"), [("tiles/tiles.json", sam.read_table), ("run/run.json", sam.Classifier.load)]
)
def test_a_newer_or_damaged_folder_is_refused(stored, record, load):
    path = stored / record
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"version": 99}))
    with pytest.raises(sam.InputError, match="Upgrade"):
        load(path.parent)
    path.write_text(json.dumps(content))
    data = min(file for file in path.parent.rglob("*") if file.suffix in (".parquet", ".safetensors"))
    data.write_bytes(data.read_bytes()[:-50])
    with pytest.raises(sam.InputError, match=data.name):
        load(path.parent)
