"""Run under a launcher: trains both kinds of model, and notes each rank's final weights and first draws."""

import json
import os
import sys
from pathlib import Path

import torch

import styleaugmix as sam
from styleaugmix.core.tensors import digest
from styleaugmix.training.classifier.trainer import ClassifierTrainer
from styleaugmix.training.translator.trainer import StarGanTrainer

data, out, notes = sys.argv[1], Path(sys.argv[2]), {}


def watch(kind):
    step = kind.step

    def watched(trainer, number):
        draw = torch.rand(()).item()
        loss = step(trainer, number)
        notes[kind.__name__] = {"draw": draw, "loss": loss.item(), "weights": digest(trainer.state_dict())}
        return loss

    kind.step = watched


watch(StarGanTrainer)
watch(ClassifierTrainer)
paper = {"preset": "paper", "size": 32, "width": 1 / 32, "perceptual_weight": 0}
sam.train_translator(data, out / "translator", holdout="violet", steps=3, batch_size=4, **paper)
sam.train_classifier(data, out / "run", holdout="violet", translator=out / "translator", steps=4, batch_size=8)
(out / f"rank-{os.environ['RANK']}.json").write_text(json.dumps(notes))
