"""Each setting is written once, and shows in `help`, in an editor and on the command line."""

import dataclasses
import inspect
import re
import typing

import pytest
import typer.main

import styleaugmix as sam
from styleaugmix.cli import app

PUBLIC = {name: getattr(sam, name) for name in sam.__all__}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
WITH_OPTIONS = {name: value for name, value in FUNCTIONS.items() if "options" in value.__annotations__}
COMMANDS = {"train_classifier": "train", "tile_slides": "tile", "restain_files": "restain", "export_onnx": "export"}


def types_in(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from types_in(argument)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_documents_each_of_its_parameters(name):
    value = PUBLIC[name]
    assert value.__doc__ and not value.__doc__.startswith(f"{name}(")
    if inspect.isclass(value) and issubclass(value, Exception):
        return
    fields = [inspect.getsource(kind) for kind in getattr(value, "__mro__", ()) if dataclasses.is_dataclass(kind)]
    text = " ".join([value.__doc__, *fields])
    assert [each for each in inspect.signature(value).parameters if not re.search(rf"\b{each}\b", text)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_a_function_returns_is_typed_and_exported(name):
    returned = list(types_in(typing.get_type_hints(FUNCTIONS[name])["return"]))
    ours = [kind for kind in returned if inspect.isclass(kind) and kind.__module__.startswith("styleaugmix")]
    assert typing.Any not in returned and [kind for kind in ours if kind not in PUBLIC.values()] == []


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_an_editor_help_and_the_command_line_show_the_same_options(name):
    function = WITH_OPTIONS[name]
    [typed] = typing.get_args(function.__annotations__["options"])
    own = function.__code__.co_varnames[: function.__code__.co_argcount + function.__code__.co_kwonlyargcount]
    shown = inspect.signature(function).parameters.keys() - own
    assert shown and shown == typed.__annotations__.keys() - ({"method"} if name == "compare" else set())
    command = typer.main.get_command(app).commands[COMMANDS.get(name, name.replace("_", "-"))]
    assert shown - {parameter.name for parameter in command.params} <= {"strength"}


def test_a_default_and_its_help_come_from_the_dataclass():
    [flag] = [each for each in typer.main.get_command(app).commands["train"].params if each.name == "batch_size"]
    assert flag.help.endswith("Default: 32.") and flag.help in sam.train_classifier.__doc__
    assert inspect.signature(sam.train_classifier).parameters["batch_size"].default == 32
