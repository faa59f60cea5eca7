"""Self-contained HTML pages. Everything put into a template is escaped."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ..core.files import write_bytes
from ..data.decoding import encode, resize

_THUMBNAIL_PX = 128


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"thumbnail": _thumbnail, "plot": _plot, "percent": lambda share: f"{100 * share:.1f}"}
    write_bytes(path, environment.get_template(template).render(values).encode())


def _thumbnail(pixels: np.ndarray) -> str:
    scale = min(1, _THUMBNAIL_PX / max(pixels.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return _data_url(encode(resize(pixels, height, width), "JPEG", quality=92, subsampling=0), "jpeg")


def _plot(figure: Figure) -> str:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a name may use letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=140)
    return _data_url(buffer.getvalue(), "png")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
