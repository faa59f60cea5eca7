"""The command line: parse, call, print. Each command imports what it needs, so that `--help` is instant."""

import errno
import gc
import os
import signal
import sys
import threading

import typer

from ..core.errors import Error
from ..core.exhaustion import is_out_of_memory
from . import audit, classifiers, embed, encoders, predict, restain, slides, studies, translators
from .memory import keep_freed_memory

# At Python's own 700, importing PyTorch spends a fifth of its time looking for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# These run no network over many steps, and promise to stay small.
_STREAMING_COMMANDS = ("tile", "fetch", "restain", "--help")

app = typer.Typer(
    help="Learned stain augmentation for H&E models that must work at the next hospital.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)
for command in (
    studies.demo,
    slides.tile,
    translators.train_translator,
    translators.preview,
    restain.restain,
    classifiers.train,
    predict.predict,
    studies.compare,
    encoders.tune_encoder,
    embed.embed,
    audit.audit,
    classifiers.export,
):
    app.command()(command)
app.add_typer(slides.fetch, name="fetch")


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser or in a callback from C, as while Numba compiles."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        # Later, since one raised in this hook would be dropped too.
        timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def main() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if sys.argv[1:] and sys.argv[1] not in _STREAMING_COMMANDS:
        keep_freed_memory()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="styleaugmix")
    except Error as error:
        sys.exit(f"Error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit("Error: The job ran out of memory. Lower --size or --batch-size, or give it more memory.")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = (
            "Free some space, and run the same command to resume." if full else "Check the path and its permissions."
        )
        sys.exit(f"Error: {error}. {remedy}")
