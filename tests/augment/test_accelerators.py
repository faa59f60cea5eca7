"""What can be checked without an accelerator. The meta device holds no values, so a wait for one is an error there."""

import shutil

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import styleaugmix as sam


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.count += not operation.is_view
        assert all(each.is_meta for each in args if isinstance(each, torch.Tensor)), f"{operation} reads the host"
        return result


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("transform", [sam.Restain, sam.StyleAugMix])
def test_a_device_is_never_waited_for_and_a_larger_batch_takes_no_more_launches(transform, dtype):
    augment, counts = transform(p=0.9).to("meta"), []
    for size in (2, 64):
        images = torch.empty(size, 3, 96, 96, dtype=dtype, device="meta")
        masks = torch.empty(size, 96, 96, dtype=torch.int64, device="meta")
        with Launches() as launches:
            augment(images, masks)
        counts.append(launches.count)
    assert counts[0] == counts[1] > 0


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_inductor_compiles_the_whole_method_as_one_graph(batch):
    augment, images = sam.StyleAugMix(), batch[:2, :, :32, :32].contiguous()

    def both_dtypes(images):
        return [*augment(images), *(255 * view for view in augment(images / 255))]

    results = []
    for version in (both_dtypes, torch.compile(both_dtypes, fullgraph=True, options={"fallback_random": True})):
        torch.manual_seed(0)
        results.append(version(images))
    for eager, fused in zip(*results, strict=True):
        assert eager.dtype == fused.dtype and (eager.float() - fused).abs().mean() < 0.5
