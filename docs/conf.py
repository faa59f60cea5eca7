"""The docs site. `make docs` builds it, and fails on any warning."""

import dataclasses
import inspect
import re

from styleaugmix.core.settings import settings_in

project = "styleaugmix"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_use_rtype = False


def list_settings(app, kind, name, value, options, lines):
    """A settings dataclass keeps each field's help text in its annotation."""
    if inspect.isclass(value) and dataclasses.is_dataclass(value):
        lines += ["", *(f":param {setting.name}: {setting.help}" for setting in settings_in(value))]


def show_examples_as_code(app, kind, name, value, options, lines):
    for number in reversed(range(len(lines) - 1)):
        if lines[number].strip() == "Example:" and ">>>" not in lines[number + 1]:
            lines[number : number + 1] = ["Example::", ""]


def link_to_model_card(*arguments):
    """The card ships beside the weights, and the site includes it as a page."""
    text = arguments[-1]
    text[0] = re.sub(r"\]\([./]*src/styleaugmix/translator/default/README.md\)", "](/model-card.md)", text[0])


def setup(app):
    app.connect("source-read", link_to_model_card)
    app.connect("include-read", link_to_model_card)
    app.connect("autodoc-process-docstring", show_examples_as_code, priority=100)
    app.connect("autodoc-process-docstring", list_settings, priority=900)
