import threading

import numpy as np
import torch
from support.samples import png

import styleaugmix as sam
from styleaugmix.data.batches import Batches, fed_to


def test_images_can_be_scaled_bilinearly(tmp_path):
    (tmp_path / "a.png").write_bytes(png(np.array([[[0] * 3, [200] * 3]], np.uint8)))
    assert Batches(sam.read_table(tmp_path), (1, 4), bilinear=True)[[0]][0, 0, 0].tolist() == [0, 50, 150, 200]


def test_an_accelerator_is_fed_in_order_by_several_threads():
    together = threading.Barrier(2, timeout=30)

    def load(count):
        together.wait()
        return torch.zeros(count)

    fed = list(fed_to(torch.device("meta"), load, range(40)))
    assert [(len(batch), batch.device.type) for batch in fed] == [(count, "meta") for count in range(40)]
