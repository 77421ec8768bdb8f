"""Fill the HTML templates. Every value is escaped, and every picture is embedded."""

import base64
import io
from datetime import date
from functools import cache
from typing import Any

import jinja2
import numpy as np
from PIL import Image

_LARGEST_SIDE = 256


def png_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _image_uri(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    png = io.BytesIO()
    image.save(png, "png")
    return png_uri(png.getvalue())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("layerwatch.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(png_uri=png_uri, image_uri=_image_uri)
    environment.globals.update(zip=zip, today=date.today)
    environment.policies["json.dumps_kwargs"] = {}  # Bokeh defines an object before its use.
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
