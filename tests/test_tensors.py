import pytest
import safetensors.torch
import torch

from styleaugmix.core.tensors import save_tensors


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.int64, torch.bfloat16, torch.float64])
def test_the_library_reads_what_we_write(tmp_path, dtype):
    tensors = {
        "odd": torch.arange(3).to(dtype),
        "turned": torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "scalar": torch.tensor(7),
        "empty \N{MICRO SIGN}": torch.empty(0, 3),
    }
    save_tensors(tmp_path / "a.safetensors", tensors)
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "a.safetensors"), tensors, atol=0, rtol=0)
