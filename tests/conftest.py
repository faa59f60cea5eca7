import os
import tempfile

os.environ["STYLEAUGMIX_CACHE"] = (CACHE := tempfile.TemporaryDirectory()).name
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import hypothesis
import numpy as np
import pytest
import torch
from support.samples import write_patches

import styleaugmix as sam
from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch
from styleaugmix.runtime import web

# MONAI 1.6 decorates two classes with this as it is imported, and PyTorch 2.16 has dropped it.
torch.jit.interface = lambda kind: kind

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(web, "FIRST_WAIT_S", 0.001)


@pytest.fixture(scope="session")
def patches():
    """Eight synthetic patches, as uint8 NHWC."""
    rng = np.random.default_rng(0)
    return np.stack([synthetic_patch(HOSPITALS["rose"], n % 2 == 1, rng) for n in range(8)])


@pytest.fixture
def batch(patches):
    return torch.from_numpy(patches).permute(0, 3, 1, 2).contiguous()


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """A CSV of 96 labelled patches of 32 px: three hospitals, with four slides each."""
    return write_patches(tmp_path_factory.mktemp("patches"))


@pytest.fixture(scope="session")
def translator():
    return sam.Translator.load()


@pytest.fixture(scope="session")
def paper_folder(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    options = {"preset": "paper", "size": 64, "width": 1 / 32, "batch_size": 2, "perceptual_weight": 0}
    sam.train_translator(manifest, folder, steps=2, holdout="violet", **options)
    return folder


@pytest.fixture(scope="session")
def run(manifest, tmp_path_factory):
    return sam.train_classifier(manifest, tmp_path_factory.mktemp("run"), holdout="violet", method="erm", steps=60)
