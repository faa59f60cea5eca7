"""The CPU kernels are compiled once, and later processes load them."""

import os
import subprocess
import sys

import numpy as np
from numba import carray

from styleaugmix.translator.machine_code import compiled

WORKERS = """
import sys, numba, torch, styleaugmix as sam
from torch.utils.data import DataLoader
if sys.argv[1] == "warm":
    numba.cfunc = None
torch.manual_seed(0)
images = list(torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8))
loader = DataLoader(images, None, num_workers=1, collate_fn=sam.StyleAugMix(), multiprocessing_context="fork")
for epoch in range(2):
    print([int(view.sum()) for views in loader for view in views])
    numba.cfunc = None
"""


def test_loader_workers_compile_in_the_first_epoch_of_the_first_process_only(tmp_path):
    environment = os.environ | {"STYLEAUGMIX_CACHE": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", WORKERS, state], env=environment) for state in ("cold", "warm")
    )
    assert cold == warm and len(set(cold.splitlines())) == 2


def scaled(factor, values):
    def scale(pointer, count):
        numbers = carray(pointer, count)
        for n in range(count):
            numbers[n] *= factor

    compiled(scale)(result := np.array(values), len(values))
    return result.tolist()


def test_each_variant_and_dtype_has_its_own_code_and_damaged_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLEAUGMIX_CACHE", str(tmp_path))
    assert [scaled(2, [1, 2]), scaled(3, [1, 2]), scaled(2, [0.25])] == [[2, 4], [3, 6], [0.5]]
    files = list((tmp_path / "kernels").iterdir())
    assert len(files) == 3
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    assert scaled(2, [1, 2]) == [2, 4]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STYLEAUGMIX_CACHE", str(tmp_path / "file" / "cache"))
    assert scaled(2, [1, 2]) == [2, 4]
