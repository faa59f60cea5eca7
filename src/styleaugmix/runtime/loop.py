"""The one training loop. Each step draws from its own seed, so a resumed run repeats an unbroken one."""

import time
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.errors import JobError
from ..core.files import damaged
from ..core.tensors import load_tensors, save_tensors
from .hardware import Hardware
from .history import History, tracking
from .progress import progress

CHECKPOINT_FILE = "checkpoint.safetensors"
CHECKPOINT_EVERY_S = 20.0
# Reading a loss makes a GPU wait, so it is read only now and then.
_CHECK_EVERY_STEPS = 10


class Diverged(JobError):
    """The loss or the weights stopped being finite."""


class Trainer(nn.Module):
    """Something that learns. Its saved state and its optimisers must hold all that a resume needs."""

    optimisers: dict[str, torch.optim.Optimizer]
    validated: float | None = None
    """A step that validates leaves its score here, for the history."""

    def step(self, step: int) -> Tensor:
        """Take step number `step`, counted from 0, and return its loss."""
        raise NotImplementedError

    def saved_state(self) -> dict[str, Tensor]:
        """The entries of its state dict that a checkpoint holds. Weights that never change may be left out."""
        return self.state_dict()


def train(
    trainer: Trainer, hardware: Hardware, folder: Path, steps: int, seed: int, title: str, log_with: str | None = None
) -> None:
    """Take `trainer` to `steps` steps, from the folder's checkpoint if it has one. `log_with` names a tracker."""
    checkpoint = folder / CHECKPOINT_FILE
    start, saved_history = _restore(trainer, checkpoint) if checkpoint.exists() else (0, None)
    hardware.wait()
    save_at = time.monotonic() + CHECKPOINT_EVERY_S
    losses = []
    with (
        tracking(log_with if hardware.is_main else None, folder) as tracker,
        progress(title, steps, start, hardware.is_main) as update,
    ):
        history = History(saved_history, tracker)
        for step in range(start, steps):
            hardware.seed(seed, hardware.rank, step)
            losses.append(trainer.step(step).detach().float())
            done = step + 1
            if trainer.validated is not None:
                history.add(done, "validation", trainer.validated)
                trainer.validated = None
            if done % _CHECK_EVERY_STEPS and done < steps:
                continue
            loss = hardware.total(torch.stack(losses).mean()) / hardware.processes
            losses.clear()
            _check_finite([loss], done, folder)
            history.add(done, "loss", loss.item())
            update(done, f"loss {loss:.3f}")
            if hardware.is_main and (began := time.monotonic()) >= save_at:
                state = _state(trainer, done)
                _check_finite(list(state.values()), done, folder)
                save_tensors(checkpoint, state | {"history": history.as_tensor()})
                history.write_table(folder)
                # A large model is saved less often, so that saving stays under a twentieth of the time.
                save_at = began + max(CHECKPOINT_EVERY_S, CHECKPOINT_EVERY_S * (time.monotonic() - began))
    _check_finite(list(trainer.saved_state().values()), steps, folder)
    if hardware.is_main:
        history.write_table(folder)
        history.write_plot(folder)


def _check_finite(tensors: list[Tensor], step: int, folder: Path) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise Diverged(
            f"The loss or the weights stopped being finite by step {step}. The last good checkpoint, if one "
            f"was saved, is still in {folder}. Start again in a new folder with a lower --learning-rate."
        )


def _state(trainer: Trainer, step: int) -> dict[str, Tensor]:
    state = {"step": torch.tensor(step), **{f"weights/{name}": value for name, value in trainer.saved_state().items()}}
    for name, optimiser in trainer.optimisers.items():
        for index, values in optimiser.state_dict()["state"].items():
            state |= {f"optimisers/{name}/{index}/{key}": value for key, value in values.items() if value is not None}
    return state


def _restore(trainer: Trainer, checkpoint: Path) -> tuple[int, Tensor | None]:
    """The number of steps taken, and their history."""
    state = load_tensors(checkpoint)

    def under(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}

    weights = under("weights/")
    shapes, wanted = ({name: value.shape for name, value in each.items()} for each in (weights, trainer.saved_state()))
    if shapes != wanted:
        raise damaged(checkpoint, "it belongs to another network")
    trainer.load_state_dict(weights, strict=False)
    for name, optimiser in trainer.optimisers.items():
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        saved: dict[int, dict[str, Tensor]] = {}
        for key, value in under(f"optimisers/{name}/").items():
            index, field = key.split("/")
            parameter = parameters[int(index)].detach()
            # Fused optimisers walk memory in order, so a moment needs its parameter's layout back.
            laid_out = torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
            saved.setdefault(int(index), {})[field] = laid_out
        optimiser.load_state_dict({**optimiser.state_dict(), "state": saved})
    return int(state["step"]), state.get("history")
