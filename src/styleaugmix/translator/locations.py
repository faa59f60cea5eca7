"""Where a translator's files are: in the package, in a folder or on the Hugging Face hub."""

import os
import re
from pathlib import Path

from ..core.errors import InputError

DESCRIPTION_FILE, WEIGHTS_FILE = "translator.json", "translator.safetensors"
DEFAULT_FOLDER = Path(__file__).parent / "default"


def translator_folder(source: str | os.PathLike[str] | None) -> Path:
    if source is None or (source == "default" and not os.path.exists(source)):
        return DEFAULT_FOLDER
    path = Path(source)
    # A mistyped `runs/mine` is not sent to the hub where a folder `runs` exists.
    is_repo = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not path.parent.is_dir()
    if not is_repo:
        return path
    from huggingface_hub import hf_hub_download

    try:
        description = Path(hf_hub_download(str(source), DESCRIPTION_FILE))
        # The folder is named after the commit, so both files come from the same one.
        hf_hub_download(str(source), WEIGHTS_FILE, revision=description.parent.name)
    except Exception as error:  # the hub's client has no single type for its failures
        raise InputError(
            f"{source} is not a folder here, and Hugging Face gave no translator of that name "
            f"({type(error).__name__}). Check the name and the connection."
        ) from error
    return description.parent
