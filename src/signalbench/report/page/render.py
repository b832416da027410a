"""Setting a page as HTML, with its figures inside it."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from signalbench.report.figures.gallery import Picture
from signalbench.report.page.blocks import Page

FULL_COLOUR_BYTES = 1_500_000  # with more in figures, they are embedded with 256 colours
IMAGE_BYTES = 6_000_000  # the most that figures add to the page


def write_page(page: Page, pictures: list[Picture], path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stream = templates.get_template("report.html").stream(page=page, images=_images(pictures))
    stream.dump(str(path), errors="replace")


def _images(pictures: list[Picture]) -> dict[Picture, str]:
    """As many as fit, in base 64. Every scenario gets its first figure before any its second."""
    many = sum(picture.path.stat().st_size for picture in pictures) > FULL_COLOUR_BYTES
    images, room = {}, IMAGE_BYTES
    for picture in sorted(pictures, key=lambda picture: picture.priority):
        content = _with_palette(picture.path) if many else picture.path.read_bytes()
        encoded = base64.b64encode(content).decode()
        room -= len(encoded)
        if room < 0:
            break
        images[picture] = encoded
    return images


def _with_palette(path: Path) -> bytes:
    smaller = io.BytesIO()
    with Image.open(path) as image:
        image.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(smaller, "png")
    return smaller.getvalue()
