"""`Restain`, `StyleAugMix` and `StainNormalizer`, through each way in."""

from functools import partial
from itertools import cycle, product

import numpy as np
import timm
import torch
from PIL import Image
from timing import one_core, real_tiles, seconds, seconds_each

import styleaugmix as sam


def each_in_turn(function, images):
    stream = cycle(images)
    return lambda: function(next(stream))


def restain(data, scratch):
    import albumentations
    import stainaug

    ours, usual = sam.Restain(), albumentations.HEStain(p=1)
    for number, (height, width) in enumerate([(96, 96), (97, 131), (224, 224), (512, 512), (1024, 1024)]):
        tiles = real_tiles(data, 32 if height < 500 else 8, height, width)
        tensors = torch.from_numpy(tiles).permute(0, 3, 1, 2).contiguous()
        singles = {
            "stainaug": each_in_turn(stainaug.Augmentor().augment_HE, tiles),
            "HEStain": each_in_turn(lambda image: usual(image=image), tiles),
            "one array": each_in_turn(ours, tiles),
            "one PIL": each_in_turn(ours, list(map(Image.fromarray, tiles))),
            "one float tensor": each_in_turn(ours, list(tensors / 255)),
        }
        batches = {
            "uint8 array batch": partial(ours, tiles),
            "uint8 tensor batch": partial(ours, tensors),
            "float tensor batch": partial(ours, tensors / 255),
        }
        with one_core():
            times = seconds_each(singles | batches)
        if number == 0:
            print(f"Images a second on one core\n| Size | {' | '.join(times)} |")
        rates = ((len(tiles) if name in batches else 1) / time for name, time in times.items())
        print(f"| {height}x{width} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |")


def method(data, scratch):
    """Run it again with AlbumentationsX first on the path, since both install under one name."""
    import albumentations as A

    ours = sam.StyleAugMix()
    print(f"Views a second on one core, beside albumentations {A.__version__}")
    print("| Size | Masks | albumentations | One array | Array batch | Tensor batch |")
    for size, with_masks in product((96, 224, 512), (False, True)):
        usual = A.Compose([A.D4(p=1), A.RandomResizedCrop((size, size), (0.75, 1), (0.8, 1.2)), A.HEStain(p=1)])
        tiles = real_tiles(data, 32 if size < 500 else 8, size, size)
        arrays = (tiles, tiles[..., 0] // 128)[: 1 + with_masks]
        tensors = torch.from_numpy(tiles).permute(0, 3, 1, 2).contiguous(), *map(torch.from_numpy, arrays[1:])
        samples = list(zip(*arrays, strict=True))
        calls = {
            "usual": each_in_turn(lambda sample: usual(**dict(zip(("image", "mask"), sample, strict=False))), samples),
            "one": each_in_turn(lambda sample: ours(*sample), samples),
            "arrays": partial(ours, *arrays),
            "tensors": partial(ours, *tensors),
        }
        with one_core():
            times = seconds_each(calls)
        rates = np.array([1, 2, 2 * len(tiles), 2 * len(tiles)]) / list(times.values())
        cells = " | ".join(f"{rate:,.0f} ({rate / rates[0]:.1f}x)" for rate in rates)
        print(f"| {size} | {'yes' if with_masks else 'no'} | {cells} |")


def normalise(data, scratch):
    """Needs `pip install stainx wsi-normalizer spams-bin color-transfer`, which have the other Reinhard methods."""
    import stainx
    from color_transfer import color_transfer
    from torchstain import normalizers
    from wsi_normalizer import ReinhardNormalizer as WsiReinhard

    reference = real_tiles(data, 40, 96, 96)[-1]
    ours, batched = sam.StainNormalizer(reference), stainx.Reinhard(device="cpu")
    macenko, reinhard = normalizers.MacenkoNormalizer(backend="numpy"), normalizers.ReinhardNormalizer(backend="numpy")
    wsi = WsiReinhard()
    for normaliser in (macenko, reinhard, wsi):
        normaliser.fit(reference)
    batched.fit(torch.from_numpy(reference).permute(2, 0, 1)[None])
    for number, size in enumerate((96, 224, 512)):
        tiles = real_tiles(data, 16 if size < 500 else 2, size, size)
        singles = {
            "torchstain Macenko": partial(macenko.normalize, stains=False),
            "torchstain Reinhard": reinhard.normalize,
            "wsi-normalizer": wsi.transform,
            "color-transfer": partial(color_transfer, reference),
            "ours, one array": ours,
        }
        batches = {
            "stainx, batch": partial(batched.transform, torch.from_numpy(tiles).permute(0, 3, 1, 2).contiguous()),
            "ours, batch": partial(ours, tiles),
        }
        with one_core():
            times = seconds_each({name: each_in_turn(call, tiles) for name, call in singles.items()} | batches)
        if number == 0:
            print(f"Images a second on one core\n| Size | {' | '.join(times)} |")
        rates = ((len(tiles) if name in batches else 1) / time for name, time in times.items())
        print(f"| {size} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |")


def pipelines(data, scratch):
    import albumentations
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    from styleaugmix.albumentations import Restain

    tiles = real_tiles(data, 256, 96, 96)
    ours, usual = (albumentations.Compose([step]) for step in (Restain(), albumentations.HEStain(p=1)))
    steps = {
        "albumentations, ours": lambda x: ours(image=x)["image"],
        "albumentations, HEStain": lambda x: usual(image=x)["image"],
    }
    samples = [(tv_tensors.Image(tile.transpose(2, 0, 1)), 1) for tile in tiles]
    calls = {name: each_in_turn(step, tiles) for name, step in steps.items()}
    with one_core():
        times = seconds_each(calls | {"torchvision v2, ours": each_in_turn(v2.Compose([sam.Restain()]), samples)})
        for name, step in steps.items():
            loader = torch.utils.data.DataLoader(
                list(tiles) * 32,
                64,
                num_workers=2,
                collate_fn=lambda images, step=step: torch.from_numpy(np.stack(list(map(step, images)))),
            )
            times[f"{name}, two loader workers"] = seconds(partial(sum, map(len, loader))) / len(loader.dataset)
    for name, time in times.items():
        print(f"{name}: {1 / time:,.0f} images/s at 96 px")


def views(data, scratch):
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        for size, count in [(96, 32), (224, 8)] if device == "cpu" else [(96, 32), (96, 1024)]:
            images = torch.from_numpy(real_tiles(data, count, size, size)).permute(0, 3, 1, 2).contiguous().to(device)
            augment = sam.StyleAugMix().to(device)
            steps = {
                name: resnet_step(torch.cat(augment(images)) / 255, fast)
                for name, fast in (("float32", False), ("bfloat16", True))
            }
            times = seconds_each(
                {"uint8": partial(augment, images), "float": partial(augment, images / 255), **steps}, 3
            )
            for dtype in ("uint8", "float"):
                shares = ", ".join(f"{times[dtype] / times[name]:.1%} of a {name} ResNet-18 step" for name in steps)
                print(
                    f"{device}, {count} {dtype} images of {size} px: {2 * count / times[dtype]:,.0f} views/s; {shares}"
                )


def gpu(data, scratch):
    if not torch.cuda.is_available():
        print("Not measured: there is no CUDA device.")
        return
    augment = sam.StyleAugMix().cuda()
    print(f"Views a second on {torch.cuda.get_device_name()}\n| Batch | uint8 | With masks | Floats |")
    for size, count in [(96, 32), (96, 256), (96, 1024), (224, 256), (512, 64)]:
        tiles = torch.from_numpy(real_tiles(data, 32, size, size)).permute(0, 3, 1, 2).cuda()
        images = tiles.repeat(count // len(tiles), 1, 1, 1)
        samples = (images,), (images, images[:, 0] // 128), (images / 255,)
        times = seconds_each({number: partial(augment, *sample) for number, sample in enumerate(samples)})
        print(f"| {count} of {size} px | {' | '.join(f'{2 * count / time:,.0f}' for time in times.values())} |")


def resnet_step(images, bfloat16):
    layout = torch.channels_last if bfloat16 else torch.contiguous_format
    model = timm.create_model("resnet18", num_classes=2).to(images.device, memory_format=layout)
    optimiser, images = torch.optim.SGD(model.parameters(), 1e-3, 0.9), images.contiguous(memory_format=layout)

    def step():
        with torch.autocast(images.device.type, torch.bfloat16, bfloat16):
            loss = model(images).logsumexp(1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step
