"""Filling in the settings that a caller left open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.errors import InputError
from ...core.settings import make_settings, stated
from ...data.batches import usual_size
from ...data.table import Table
from ...models.encoders.names import is_encoder
from ...models.settings import MAX_SIDE_PX, SMALL_CNN, ClassifierSettings
from ..methods import Method
from .protocols import protocol_named


def asked_settings(options: Mapping[str, Any]) -> ClassifierSettings:
    """The options, checked before any data is read, with the plain defaults for the rest."""
    return make_settings(ClassifierSettings, _given(options))


def resolve_settings(options: Mapping[str, Any], method: Method, train: Table) -> ClassifierSettings:
    """Fill in what `options` leave open, from the protocol, the method and the data."""
    given, asked = _given(options) | {"method": method.name}, asked_settings(options)
    defaults = protocol_named(asked.protocol).defaults(asked, method, train, given)
    if not method.changes_colour:
        defaults["consistency"] = 0.0
    if "size" not in given | defaults:
        defaults["size"] = size = usual_size(train)
        if not 16 <= min(size) <= max(size) <= MAX_SIDE_PX:
            raise InputError(f"Images of {size[0]}x{size[1]} px are outside 16 to {MAX_SIDE_PX}. Pass --size.")
    settings = filled_in(defaults | given, method)
    if settings.crop and settings.crop > min(settings.size):
        raise InputError(f"--crop {settings.crop} is larger than the images. Give at most {min(settings.size)}.")
    return settings


def filled_in(values: Mapping[str, Any], method: Method) -> ClassifierSettings:
    settings = make_settings(ClassifierSettings, values)
    if settings.strength > method.strongest:
        raise InputError(f"The strength of {method.name} must lie in 0 to {method.strongest:g}.")
    return settings if settings.two_views else replace(settings, consistency=0.0)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    given = stated(options)
    if isinstance(given.get("size"), int):
        given["size"] = (given["size"], given["size"])
    if is_encoder(str(given.get("backbone", SMALL_CNN)), bool(given.get("pretrained"))):
        return {"adapt": "lora"} | given | {"pretrained": True}
    if given.keys() & {"adapt", "input_size"}:
        raise InputError(
            "--adapt and --input-size are for a pretrained encoder. Name one, as in --backbone dinov2-small or "
            "--backbone timm/resnet18.a1_in1k."
        )
    return given
