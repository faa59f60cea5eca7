"""Stored runs and feature files, made from synthetic data, must open in every later release. Never remake them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import styleaugmix as sam

STORED = Path(__file__).parents[2] / "stored" / "version-2"


def expected(name):
    return json.loads((STORED / name / "expected.json").read_text())


def test_a_run_with_an_encoder_and_a_normaliser_predicts_as_it_did():
    result = sam.predict(STORED / "run", STORED.parent / "version-1" / "tiles", override_mpp=1.0)
    assert np.allclose(result["score_tumour"], expected("run"), atol=0.02)
    about = sam.Classifier.load(STORED / "run").description
    assert (about.mpp, about.normalising.kind, about.columns.domain) == (1.0, "lab-statistics", "hospital")


def test_a_slide_level_run_scores_its_features_as_it_did(tmp_path):
    result = sam.predict(STORED / "bag-run", STORED / "features", tmp_path)
    assert np.allclose(result["score_tumour"], expected("bag-run"), atol=1e-3)
    assert sorted(result["trained_on"].to_pylist()) == ["", "", "slide", "slide"]
    assert Image.open(tmp_path / "heat-maps" / "s0.png").getpixel((100, 5)) != (255, 255, 255)


def test_features_still_train_with_their_copies(tmp_path):
    run = sam.train_classifier(STORED / "features", tmp_path, labels=STORED / "features" / "labels.csv", steps=2)
    about = run.description.features
    assert (run.description.settings.method, about.encoder, about.size, about.mpp) == ("styleaugmix", "tiny", 32, 1.0)


def test_newer_features_are_refused(tmp_path):
    with h5py.File(path := shutil.copy(STORED / "features" / "s0.h5", tmp_path), "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(sam.InputError, match="Upgrade"):
        sam.predict(STORED / "bag-run", path)
