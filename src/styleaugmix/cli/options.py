"""Arguments that several commands share, and the options that settings dataclasses become."""

import functools
import inspect
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typer import Argument, Option

from ..core.settings import Setting, settings_in

Command = Callable[..., None]

Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="A table, Parquet files, a folder of images, a tile set or a WILDS folder."),
]
OutFolder = Annotated[Path, Option("--out", help="The folder to write. The same command resumes in it.")]
Translator = Annotated[
    str | None, Option(help="A translator's folder or Hugging Face repo id. Default: the shipped one.")
]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file that this command did not write, or that has changed since.")
]
LogWith = Annotated[str | None, Option(help="Also send the curves to tensorboard or wandb.")]
Device = Annotated[str | None, Option(help="Where networks run, such as cpu or cuda:1. Default: a CUDA GPU, or cpu.")]


def with_settings(*schemas: type, without: Container[str] = (), **groups: type) -> Callable[[Command], Command]:
    """Give a command an option for each setting. It gets those that the user gave, as `**options`.

    The settings of a group arrive together: `columns=Columns` passes one `Columns` as `columns`.
    """

    def decorate(command: Command) -> Command:
        own = {n: p for n, p in inspect.signature(command).parameters.items() if p.kind is not p.VAR_KEYWORD}
        loose = {s.name: s for schema in schemas for s in settings_in(schema)}
        grouped = {f"{group}_{s.name}": s for group, schema in groups.items() for s in settings_in(schema)}
        added = {name: s for name, s in (loose | grouped).items() if name not in own and name not in without}

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name, value in arguments.items() if name in own or value not in (None, [])}
            for group, schema in groups.items():
                names = [name for name in grouped if name in given and name.startswith(f"{group}_")]
                given[group] = schema(**{grouped[name].name: given.pop(name) for name in names})
            command(**given)

        parameters = [p for name, p in own.items() if name not in groups]
        parameters += [_parameter(name, setting) for name, setting in added.items()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str, setting: Setting) -> inspect.Parameter:
    kind, flag = _typed_as(setting.kind), setting.flag or f"--{setting.name.replace('_', '-')}"
    if kind is bool and setting.default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    option = Option(flag, help=setting.help, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def _typed_as(kind: Any) -> Any:
    """What to parse a flag as. The settings check the rest, so Python and the shell get the same messages."""
    origin, arguments = get_origin(kind), [argument for argument in get_args(kind) if argument is not NoneType]
    if origin is Literal:
        return type(arguments[0])
    if origin in (Annotated, Union, UnionType, tuple):  # one number stands for both sides of a size
        return _typed_as(arguments[0])
    return list[_typed_as(arguments[0])] if origin is Sequence else kind  # type: ignore[misc]
