"""Dice of a small U-Net on nuclei from an unseen source, in a user's own loop. It resumes, and prints Markdown.

    python benchmarks/nuclei.py DATA OUT [--seeds 3]

DATA holds nuclei/ and stains-open/. Every row has the same network, warps, two views and steps.
"""

import argparse
import io
import json
import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import numpy as np
import pyarrow.parquet as pq
import torch
import torchstain
from PIL import Image
from tasks import translator_without

import styleaugmix as sam
from styleaugmix.training.methods import METHODS
from styleaugmix.training.own_methods import own_method

SOURCES = {"monuseg": "tnbc", "tnbc": "monuseg"}
ROWS = ("erm", "torchstain-macenko", "hestain", "he-jitter-unit", "styleaugmix")
STEPS, BATCH, CROP_PX, SHRINK = 400, 16, 64, 2


def tiles_of(rows, source, normalised):
    """Each tile at 0.5 µm/px as 4xHxW, of which the last plane is the mask."""
    tiles = []
    for row in (row for row in rows if row["hospital"] == source):
        image, mask = (Image.open(io.BytesIO(row[name]["bytes"])) for name in ("image", "mask"))
        pixels, mask = np.array(image.convert("RGB").reduce(SHRINK)), np.asarray(mask.convert("L")) > 0
        if normalised:
            pixels = torchstain.normalizers.MacenkoNormalizer(backend="numpy").normalize(pixels, stains=False)[0]
        side = len(pixels) // 8 * 8
        tiles.append(torch.from_numpy(np.dstack([pixels, mask[::SHRINK, ::SHRINK]])[:side, :side]).permute(2, 0, 1))
    return torch.stack(tiles)


def trained(tiles, views, with_loss):
    torch.jit.interface = lambda kind: kind  # MONAI 1.6 imports this, and PyTorch 2.16 has dropped it
    from monai.losses import DiceCELoss
    from monai.networks.nets import UNet

    network = UNet(2, 3, 1, channels=(16, 32, 64, 64), strides=(2, 2, 2), num_res_units=1, norm="batch")
    optimiser, loss_of = torch.optim.AdamW(network.parameters()), DiceCELoss(sigmoid=True, batch=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, STEPS, pct_start=0.1)
    for _ in range(STEPS):
        places = zip(
            torch.randint(len(tiles), (BATCH,)), *torch.randint(tiles.shape[2] - CROP_PX, (2, BATCH)), strict=True
        )
        crops = torch.stack([tiles[n, :, y : y + CROP_PX, x : x + CROP_PX] for n, y, x in places])
        (first, masks), (second, _) = views(crops[:, :3], masks=crops[:, 3:].float())
        logits = network((torch.cat([first, second]) / 255).contiguous(memory_format=torch.channels_last))
        loss = loss_of(logits, torch.cat([masks, masks]))
        (loss + sam.jensen_shannon(*logits.chunk(2)) if with_loss else loss).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def dice(network, tiles):
    """The mean over the tiles."""
    found, truth = torch.cat([network(tile[None, :3] / 255)[:, 0] > 0 for tile in tiles]), tiles[:, 3] > 0
    return float((2 * (found & truth).sum((1, 2)) / (found.sum((1, 2)) + truth.sum((1, 2)))).mean())


def measure(row, source, seed, rows, arguments):
    train, test = (tiles_of(rows, name, row == "torchstain-macenko") for name in (source, SOURCES[source]))
    if row == "styleaugmix":
        unseen = ["tnbc", *(each["slide"][:12] for each in rows if each["hospital"] == "monuseg")]
        views = sam.StyleAugMix(translator_without(unseen, arguments.data, arguments.out / "translator"))
    elif row == "hestain":
        views = own_method(row, albumentations.HEStain(), train[:4, :3]).views(1)
    else:
        method = METHODS.get(row, METHODS["erm"])
        views = method.views(method.strength)
    torch.manual_seed(seed)
    return dice(trained(train, views, with_loss=row in ("he-jitter-unit", "styleaugmix")), test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = pq.read_table(arguments.data / "nuclei" / "images.parquet").to_pylist()
    print(f"| Method | {' | '.join(f'Trained on {source}' for source in SOURCES)} | Mean (SD) |\n{'|---' * 4}|")
    for row in ROWS:
        scores = np.empty((arguments.seeds, len(SOURCES)))
        for seed in range(arguments.seeds):
            if not (saved := arguments.out / f"{row}-{seed}.json").exists():
                saved.write_text(json.dumps([measure(row, source, seed, rows, arguments) for source in SOURCES]))
            scores[seed] = 100 * np.array(json.loads(saved.read_text()))
        each = " | ".join(f"{score:.1f}" for score in scores.mean(0))
        print(f"| {row} | {each} | {scores.mean():.1f} ({scores.mean(1).std(ddof=1):.1f}) |", flush=True)
