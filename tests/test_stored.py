"""What a release saved must open in every later one. Never remake `stored/`: add a folder for a new version.

Its contents were made from synthetic data. `expected.json` holds what they gave when they were saved.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import styleaugmix as sam

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "version-1", tmp_path / "moved")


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


def test_a_style_of_the_first_shipped_translator_restains_as_it_did(stored, translator, tmp_path):
    folder, tiles = STORED / "version-1-shipped", tiles_of(stored)
    translator.save_styles(translator.load_styles(folder / "style.json"), tmp_path / "again.json")
    style, source = translator.load_styles(tmp_path / "again.json"), translator.source_of(tiles[1:] // 2)
    assert np.allclose(translator(tiles, style)[0, ::8, ::8], expected(folder, "alone"), atol=1)
    with_source = translator(tiles, style, source=source, strength=0.7)
    assert np.allclose(with_source[0, ::8, ::8], expected(folder, "with a source"), atol=1)
    with pytest.raises(sam.InputError, match="another translator"):
        sam.Translator.load(stored / "compact").load_styles(folder / "style.json")


def test_a_version_1_translator_can_be_fine_tuned(stored, tmp_path):
    tuned = sam.train_translator(stored / "tiles", tmp_path / "tuned", init=stored / "compact", steps=2)
    style = sam.Translator.load(stored / "compact").load_styles(stored / "compact-style.json")
    assert np.allclose(tuned(tiles_of(stored), style)[0, ::8, ::8], expected(stored, "compact"), atol=8)


def test_a_version_2_translator_and_its_saved_style_restain_as_they_did(stored):
    folder = STORED / "version-2" / "translator"
    translator = sam.Translator.load(folder)
    restained = translator(tiles_of(stored), translator.load_styles(folder / "style.json"))
    assert np.allclose(restained[0, ::8, ::8], expected(folder, "restained"), atol=1)
    assert len(translator.description.learned_images) == 8 * len(restained)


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
