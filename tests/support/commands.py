import os
import subprocess
import sys

# Checkpoints come every few steps, so that a short test run has some to resume from.
_START = "from styleaugmix import cli; from styleaugmix.runtime import web; web.FIRST_WAIT_S = 0.001; cli.main()"
_START_TRAINING = "from styleaugmix.runtime import loop; loop.CHECKPOINT_EVERY_S = 0; " + _START


def command_line(*arguments):
    start = _START_TRAINING if arguments[0] in ("train", "train-translator", "compare") else _START
    return [sys.executable, "-c", start, *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(command_line(*arguments), capture_output=True, text=True, timeout=600, **options)


def folder_contents(folder):
    """Every file but locks."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != ".lock")
    return {os.path.relpath(path, folder): path.read_bytes() for path in files}
