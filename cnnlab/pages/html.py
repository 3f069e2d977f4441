"""Filling a Jinja template that extends base.html."""

import base64
import html
from pathlib import Path
from typing import Any

import jinja2


def render(template: Path, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template.name).render(values)


def data_uri(content: bytes, kind: str) -> str:
    """For an `<img src>`. `kind` is "png", "jpeg" or "svg+xml"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def framed(page: str) -> str:
    """`page` for a notebook's output, in a frame that keeps the two pages' styles apart."""
    style = "width: 100%; height: 900px; border: 0"
    return f'<iframe style="{style}" srcdoc="{html.escape(page)}"></iframe>'
