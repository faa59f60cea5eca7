"""Training and prediction, against the plain PyTorch that a user would write."""

import io
from contextlib import nullcontext
from itertools import count, islice

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from PIL import Image
from timing import seconds, seconds_each
from torchvision.transforms import v2

import styleaugmix as sam
from styleaugmix.data.values import Category
from styleaugmix.models.backbones import build_backbone
from styleaugmix.runtime.hardware import Hardware, best_device
from styleaugmix.training.translator.crops import Crops
from styleaugmix.training.translator.settings import resolve_settings
from styleaugmix.training.translator.trainer import StarGanTrainer
from styleaugmix.translator.description import Description
from styleaugmix.translator.heads import PerDomainHeads


class PlainDataset(torch.utils.data.Dataset):
    def __init__(self, path):
        self.rows = pq.read_table(path).to_pylist()
        self.transform = v2.Compose(
            [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)]
        )

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.transform(Image.open(io.BytesIO(self.rows[row]["image"]["bytes"])).convert("RGB")), self.rows[row][
            "label"
        ]


def plain_train(path, backbone, steps):
    model = build_backbone(backbone, 2, (96, 96), False).to(device := best_device())
    optimiser, loader = torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(PlainDataset(path), 32, True)
    for images, labels in islice((batch for _ in count() for batch in loader), steps):
        loss = F.cross_entropy(model(images.to(device)), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    loss.item()


@torch.no_grad()
def plain_predict(path, backbone):
    model = build_backbone(backbone, 2, (96, 96), False).to(device := best_device()).eval()
    return torch.cat(
        [model(images.to(device)).softmax(1).cpu() for images, _ in torch.utils.data.DataLoader(PlainDataset(path), 32)]
    )


def train(data, scratch):
    """Whole calls: ours also validates, scores and saves. Rates count the images that the network sees."""
    path, budgets = data / "pcam" / "radboud-train.parquet", {"small-cnn": 600, "resnet18": 150}
    # The plain loops go first, since ours changes the process's allocator settings.
    plain_train(path, "resnet18", 1)
    for backbone, steps in budgets.items():
        print(
            f"plain train {backbone}: {32 * steps / seconds(lambda: plain_train(path, backbone, steps)):,.0f} images/s"
        )
        print(f"plain predict {backbone}: {6000 / seconds(lambda: plain_predict(path, backbone)):,.0f} images/s")
    sam.train_classifier(path, scratch / "warm", steps=1)
    for backbone, steps in budgets.items():
        for name, views, options in (
            ("erm, one view", 1, {"method": "erm", "two_views": False}),
            ("styleaugmix", 2, {}),
        ):
            run = scratch / f"{backbone}-{views}"
            time = seconds(lambda: sam.train_classifier(path, run, backbone=backbone, steps=steps, **options))
            print(f"train {backbone}, {name}: {32 * views * steps / time:,.0f} images/s")
        print(
            f"predict {backbone}: {6000 / seconds(lambda: sam.predict(run, path, scratch / 'out.csv')):,.0f} images/s"
        )


def paper(data, scratch):
    """The plain step is ours in float32 and NCHW memory, with unfused Adam and every domain's head run."""
    table, hardware = sam.read_table(data / "pcam" / "radboud-train.parquet"), Hardware()
    settings = resolve_settings({"preset": "paper", "width": 0.25})
    for domains in (1000, 3):
        names = tuple(map(str, range(domains)))
        crops = Crops(table.with_column("stain", Category(np.arange(len(table)) % domains, names)), settings)
        ours, plain = (
            StarGanTrainer(
                sam.Translator(Description(settings.architecture, 1, "", 1, 1, names, {})), crops, settings, hardware
            )
            for _ in range(2)
        )
        make_plain(plain)
        times = seconds_each({"ours": lambda: ours.step(0), "plain": lambda: plain.step(0)}, 2)
        print(f"{domains} domains on {hardware.device}: {times['ours']:.2f} s a step, plain {times['plain']:.2f} s")


def make_plain(trainer):
    trainer._autocast = nullcontext
    for network in (trainer, trainer._perceive.__self__):
        network.to(memory_format=torch.contiguous_format)
    draw = trainer.crops.draw
    trainer.crops = type("ContiguousCrops", (), {"draw": staticmethod(lambda *asked: draw(*asked).contiguous())})
    for optimiser in trainer.optimisers.values():
        optimiser.param_groups[0]["fused"] = None
    for heads in (module for module in trainer.modules() if isinstance(module, PerDomainHeads)):
        heads.forward = lambda x, domains, heads=heads: torch.stack([head(x) for head in heads.per_domain], 1)[
            torch.arange(len(x)), domains
        ]


def wilds(data, scratch):
    if not torch.cuda.is_available():
        print("Not measured: there is no CUDA device.")
        return
    path = data / "pcam" / "radboud-train.parquet"
    _, short, long = (
        seconds(
            lambda: sam.train_classifier(
                path, scratch / str(steps), protocol="wilds", steps=steps, validate_every=steps
            )
        )
        for steps in (10, 100, 600)
    )
    print(f"{torch.cuda.get_device_name()}: a WILDS run projects to {(long - short) / 500 * 94_520 / 60:.0f} minutes")
