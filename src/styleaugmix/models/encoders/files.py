"""A model's files, from a folder or from Hugging Face. Only JSON and safetensors are ever read."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from torch import Tensor

from ...core.errors import InputError, listing
from ...core.files import Location, damaged
from ...core.tensors import load_tensors
from .description import DESCRIPTION_FILE
from .names import RECIPES, TIMM_PREFIXES, Recipe, short_name, short_name_of_copy

WEIGHTS_FILE, _SHARDS_FILE = "model.safetensors", "model.safetensors.index.json"
_REPOSITORY_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?", re.ASCII)


@dataclass(frozen=True)
class ModelFiles:
    """Where a model lies: in a folder if `place` is a path, and else in the repository of that id."""

    place: Path | str
    name: str
    recipe: Recipe | None = None

    def find(self, file: str) -> Path | None:
        """The path of a file, downloaded if need be, or None if the model has no such file."""
        if isinstance(self.place, str):
            return _download(self.place, file)
        return self.place / file if (self.place / file).is_file() else None

    def json(self, file: str) -> dict[str, Any]:
        """The content of a JSON file, which is empty if there is no such file."""
        if (path := self.find(file)) is None:
            return {}
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        except msgspec.MsgspecError as error:
            raise damaged(path, error) from error

    def weight_files(self) -> list[Path]:
        if whole := self.find(WEIGHTS_FILE):
            return [whole]
        shards = sorted(set(self.json(_SHARDS_FILE).get("weight_map", {}).values()))
        paths = [path for shard in shards if (path := self.find(Path(shard).name))]
        if not paths:
            raise self.only_pickles()
        return paths

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor for path in self.weight_files() for name, tensor in load_tensors(path).items()}

    def only_pickles(self) -> InputError:
        special = self.recipe and self.recipe.data_set_file
        folder, download = self.place, ""
        if isinstance(self.place, str):
            folder = f"./{Path(self.name).name}"
            wanted = f"{special} from the data set {self.place}" if special else f"the files of {self.place}"
            download = f"download {wanted} into {folder}, "
        state = f"torch.load('{special or 'pytorch_model.bin'}', 'cpu', weights_only=True)" + "['model']" * bool(
            special
        )
        return InputError(
            f"{self.place} has no {WEIGHTS_FILE}. Weights in .bin or .pth files are pickles, which can run code, so "
            f"they are not opened. If you trust them, {download}run this in {folder}, and give that folder instead:\n"
            f"python -c \"import torch, safetensors.torch as s; s.save_file({state}, '{WEIGHTS_FILE}')\""
        )


def locate(source: Location) -> ModelFiles:
    """The files of a short name, a folder, a repository's id or one of timm's names, tried in that order."""
    text = os.fspath(source)
    for prefix in TIMM_PREFIXES:
        text = text.removeprefix(prefix)
    is_folder = Path(text).is_dir()
    if (name := short_name(text)) and not (is_folder and (isinstance(source, os.PathLike) or "/" in text)):
        files = ModelFiles(RECIPES[name].repository, name, RECIPES[name])
        if RECIPES[name].data_set_file:
            raise files.only_pickles()
        return files
    if is_folder:
        name = short_name_of_copy(Path(text))
        return ModelFiles(Path(text), name or Path(text).resolve().name, RECIPES.get(name or ""))
    if isinstance(source, str) and (repository := text if _REPOSITORY_ID.fullmatch(text) else _timm_repository(text)):
        name = short_name(repository.partition("@")[0])
        return ModelFiles(repository, name or repository, RECIPES.get(name or ""))
    raise InputError(
        f"There is no encoder {text!r}. Give a model's folder, a timm or Hugging Face id, or a short name: "
        f"{listing(RECIPES, len(RECIPES))}."
    )


def _timm_repository(name: str) -> str | None:
    import timm

    if name not in timm.list_pretrained() and not timm.is_model_pretrained(name):
        return None
    weights = timm.get_pretrained_cfg(name)
    return weights.hf_hub_id if weights else None


def _download(repository: str, file: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import errors

    repository, _, revision = repository.partition("@")
    try:
        # What was fetched once is used as it is, so that a model works offline and does not change under a job.
        cached = hub.try_to_load_from_cache(repository, file, revision=revision or None)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hub.hf_hub_download(repository, file, revision=revision or None))
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repository} is gated. Ask for access at https://huggingface.co/{repository}, and once it is granted, "
            "log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.LocalEntryNotFoundError as error:
        # A mirror of the hub says no more than 404. And our description is asked for before the weights, so a
        # model that works offline without one has none.
        cause = error.__cause__
        if file == DESCRIPTION_FILE or (isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404):
            return None
        raise InputError(
            f"Cannot download {file} of {repository}. Check the connection, or give a folder with a copy of the model."
        ) from error
    except errors.EntryNotFoundError:
        return None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise InputError(
            f"{repository} is not a folder, and Hugging Face does not give it ({str(error).splitlines()[0][:120]}). "
            "Check the name. For a private model, log in with `hf auth login`."
        ) from error
