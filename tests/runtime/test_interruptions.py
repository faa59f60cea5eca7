"""Nothing is lost to a kill, a full disk, a second process or a loss that is not finite."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from support.commands import command_line, folder_contents, run_command
from support.pyramids import tissue, write_slide

import styleaugmix as sam
from styleaugmix.core.tensors import load_tensors
from styleaugmix.runtime import loop
from styleaugmix.runtime.executor import run_tasks
from styleaugmix.runtime.folder import claim
from styleaugmix.training.classifier.trainer import ClassifierTrainer
from styleaugmix.training.translator.trainer import StarGanTrainer

KILLS = int(os.environ.get("STYLEAUGMIX_KILLS", "2"))  # for each command


def work_for(arguments, out, seconds=None, stop=signal.SIGKILL):
    """Run a command, and stop it that long after it takes its folder. Gives its exit code and how long it worked."""
    (lock := out / ".lock").unlink(missing_ok=True)
    with subprocess.Popen(command_line(*arguments, "--out", out), stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not lock.exists():
            time.sleep(0.005)
        began = time.monotonic()
        try:
            errors = process.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            process.send_signal(stop)
            errors = process.communicate()[1]
    assert "Traceback" not in errors
    return process.returncode, time.monotonic() - began


@pytest.mark.parametrize("command", ["tile", "train-translator", "train", "compare"])
def test_a_command_killed_at_random_resumes_to_the_same_result(manifest, tmp_path, command):
    if command == "tile":
        slides = [write_slide(tmp_path / f"{n}.svs", np.roll(tissue(1536), n, 0)) for n in range(24)]
    arguments = {
        "tile": lambda: [*slides, "--workers", 2],
        "train-translator": lambda: [manifest, "--steps", 50, "--batch-size", 4, "--size", 16],
        "train": lambda: [manifest, "--holdout", "violet", "--steps", 200, "--batch-size", 8],
        "compare": lambda: [
            manifest,
            "--holdout",
            "violet",
            "--methods",
            "fish,he-jitter",
            "--seeds",
            2,
            "--steps",
            60,
        ],
    }[command]()
    code, seconds = work_for([command, *arguments], tmp_path / "whole")
    assert code == 0
    moments = random.Random(command)
    for kill in range(KILLS):
        out = tmp_path / f"killed-{kill}"
        moment = moments.uniform(0.05, 0.8) * seconds
        code, _ = work_for([command, *arguments], out, moment, signal.SIGINT if kill == 1 else signal.SIGKILL)
        print(f"{command}: exit {code} at {moment:.2f} of {seconds:.2f} s, leaving {len(folder_contents(out))} files")
        assert work_for([command, *arguments], out)[0] == 0
        assert folder_contents(out) == folder_contents(tmp_path / "whole")


INTERRUPTED_IN_A_CALLBACK = """
import ctypes, signal, time
from styleaugmix import cli

@cli.app.command()
def work():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(1000):
        time.sleep(0.01)
    print("went on")

cli.main()
"""


def test_ctrl_c_inside_a_callback_from_c_still_stops_the_command():
    stopped = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_A_CALLBACK, "work"], capture_output=True, text=True)
    assert (stopped.returncode, stopped.stdout, stopped.stderr) == (130, "", "")


def fail_at(monkeypatch, trainer, failing_step, fault):
    step = trainer.step
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(trainer, "step", lambda self, n: fault() if n == failing_step else step(self, n))


def interrupt():
    raise KeyboardInterrupt


PAPER = {"preset": "paper", "size": 32, "width": 1 / 32, "perceptual_weight": 0}


@pytest.mark.parametrize(
    ("train", "trainer", "options"),
    [
        (sam.train_translator, StarGanTrainer, {"size": 16}),
        (sam.train_translator, StarGanTrainer, PAPER),
        (sam.train_classifier, ClassifierTrainer, {}),
        (
            sam.train_classifier,
            ClassifierTrainer,
            {"method": "fish", "protocol": "wilds", "backbone": "small-cnn", "size": 32},
        ),
    ],
)
def test_training_resumes_from_its_checkpoint_bit_for_bit(manifest, tmp_path, monkeypatch, train, trainer, options):
    train(manifest, tmp_path / "whole", steps=18, batch_size=4, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, trainer, 13, interrupt)
        train(manifest, tmp_path / "cut", steps=18, batch_size=4, **options)
    fail_at(monkeypatch, trainer, 9, lambda: pytest.fail("a step before the checkpoint was repeated"))
    train(manifest, tmp_path / "cut", steps=18, batch_size=4, **options)
    assert folder_contents(tmp_path / "cut") == folder_contents(tmp_path / "whole")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(manifest, tmp_path, monkeypatch):
    fail_at(monkeypatch, ClassifierTrainer, 24, lambda: torch.tensor(torch.nan))
    with pytest.raises(sam.JobError, match="finite by step 30"):
        sam.train_classifier(manifest, tmp_path, method="erm", steps=50)
    assert load_tensors(tmp_path / loop.CHECKPOINT_FILE)["step"] == 20 and not (tmp_path / "run.json").exists()


def test_a_write_that_fails_leaves_no_half_file_and_resumes(manifest, run, tmp_path):
    arguments = ["train", manifest, "--holdout", "violet", "--method", "erm", "--steps", 60, "--out", tmp_path]
    full = run_command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert full.returncode == 1 and "Free some space" in full.stderr and "Traceback" not in full.stderr
    assert list(folder_contents(tmp_path)) == ["job.json"]
    assert run_command(*arguments).returncode == 0
    assert folder_contents(tmp_path) == folder_contents(run.folder)


def test_a_folder_refuses_a_second_process_other_settings_and_other_files(manifest, run, tmp_path):
    with claim(tmp_path / "busy", "tile", {}):
        assert (
            "Another process"
            in run_command("fetch", "camelyon17", "--url", "http://127.0.0.1:1", "--out", tmp_path / "busy").stderr
        )
    with pytest.raises(sam.InputError, match="steps 60, not 61"):
        sam.train_classifier(manifest, run.folder, holdout="violet", method="erm", steps=61)
    with pytest.raises(sam.InputError, match="different data"):
        sam.train_classifier(
            sam.read_table(manifest)[np.arange(1, 96)], run.folder, holdout="violet", method="erm", steps=60
        )
    with pytest.raises(sam.InputError, match="other files"):
        sam.train_classifier(manifest, manifest.parent, steps=1)


def test_a_task_that_crashes_its_process_stops_no_other():
    outcomes = dict(run_tasks(lambda n: os._exit(1) if n == 1 else n * n, range(4), workers=2))
    assert isinstance(outcomes.pop(1), sam.JobError) and outcomes == {0: 0, 2: 4, 3: 9}


def test_a_worker_that_keeps_much_memory_is_not_taken_for_a_leak():
    def work(n):
        if n in (2, 3):  # loky measures a worker after its first task, and then at most once a second
            time.kept = b"x" * 400_000_000
        time.sleep(1.1 if n < 4 else 0)
        return os.getpid()

    assert len({process for _, process in run_tasks(work, range(6), workers=2)}) <= 2
