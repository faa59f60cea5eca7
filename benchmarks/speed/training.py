"""Training and prediction, against the plain PyTorch that a user would write."""

import io
from contextlib import nullcontext
from functools import partial
from itertools import islice
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from PIL import Image
from timing import seconds, seconds_each
from torchvision.transforms import v2

import styleaugmix as sam
from styleaugmix.cli.memory import keep_freed_memory
from styleaugmix.data.values import Category
from styleaugmix.models.backbones import build_backbone
from styleaugmix.runtime.hardware import Hardware, best_device
from styleaugmix.training.classifier.trainer import ClassifierTrainer
from styleaugmix.training.translator.crops import Crops
from styleaugmix.training.translator.settings import resolve_settings
from styleaugmix.training.translator.trainer import StarGanTrainer
from styleaugmix.translator.description import Description
from styleaugmix.translator.heads import PerDomainHeads

VIEWS_A_STEP, ENCODER_PX = 64, 84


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


class PlainEncoder(torch.nn.Module):
    """The same adapters and input size as ours, from transformers and peft."""

    def __init__(self):
        import peft
        import transformers

        super().__init__()
        network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
        self.network = peft.get_peft_model(network, peft.LoraConfig(r=16, lora_alpha=16, target_modules="all-linear"))
        self.head = torch.nn.Linear(network.config.hidden_size, 2)

    def forward(self, images):
        return self.head(self.network(F.interpolate(images, ENCODER_PX, mode="bicubic")).pooler_output)


def plain_model(backbone):
    model = PlainEncoder() if backbone == "dinov2-small" else build_backbone(backbone, 2, (96, 96), False)
    return model.to(best_device())


def plain_train(path, model, steps):
    optimiser = torch.optim.AdamW(parameter for parameter in model.parameters() if parameter.requires_grad)
    loader = torch.utils.data.DataLoader(PlainDataset(path), VIEWS_A_STEP, True)
    for images, labels in islice(loader, steps):
        loss = F.cross_entropy(model(images.to(best_device())), labels.to(best_device()))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    loss.item()


@torch.no_grad()
def plain_predict(path, model):
    loader = torch.utils.data.DataLoader(PlainDataset(path), VIEWS_A_STEP)
    return torch.cat([model(images.to(best_device())).softmax(1).cpu() for images, _ in loader])


def seconds_in_steps(path, out, **options):
    """Our time in training steps, which read and augment their own images. Validating and saving are left out."""
    times, results, update = [], [], ClassifierTrainer.update

    def timed(trainer, step):
        times.append(seconds(lambda: results.append(update(trainer, step))))
        return results.pop()

    with mock.patch.object(ClassifierTrainer, "update", timed):
        sam.train_classifier(path, out, validate_every=options["steps"], **options)
    return sum(times)


def train(data, scratch):
    """Rates count the images that the network sees, of which both sides take as many in a step."""
    path, budgets = data / "pcam" / "radboud-val.parquet", {"resnet18": 24, "dinov2-small": 12}
    scored, rates = len(sam.read_table(path)), {}
    pooled = sam.Columns(split="none")
    for way in ("plain", "from Python", "as the command"):
        if way == "as the command":
            keep_freed_memory()  # it lasts, so it comes last
        for backbone, steps in budgets.items():
            if way == "plain":
                plain_train(path, model := plain_model(backbone), 1)
                training = seconds(partial(plain_train, path, model, steps))
                predicting = seconds(partial(plain_predict, path, model.eval()))
            else:
                run, size = scratch / f"{backbone} {way}", {"input_size": ENCODER_PX} if "dino" in backbone else {}
                training = seconds_in_steps(path, run, backbone=backbone, steps=steps, columns=pooled, **size)
                predicting = seconds(partial(sam.predict, run, path))
            ours = rates[backbone, way] = np.array([VIEWS_A_STEP * steps / training, scored / predicting])
            leads = ours / rates[backbone, "plain"]
            print(
                f"{backbone}, {way}: train {ours[0]:,.0f} ({leads[0]:.1f}x), predict {ours[1]:,.0f} ({leads[1]:.1f}x)"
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
    cut = trainer.crops.cut
    trainer.crops = type("ContiguousCrops", (), {"cut": staticmethod(lambda *asked: cut(*asked).contiguous())})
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
