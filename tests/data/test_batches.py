import threading

import torch

from styleaugmix.data.batches import fed_to


def test_an_accelerator_is_fed_in_order_by_several_threads():
    together = threading.Barrier(2, timeout=30)

    def load(count):
        together.wait()
        return torch.zeros(count)

    fed = list(fed_to(torch.device("meta"), load, range(40)))
    assert [(len(batch), batch.device.type) for batch in fed] == [(count, "meta") for count in range(40)]
