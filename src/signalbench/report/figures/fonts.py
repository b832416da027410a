"""Finding installed fonts for names in scripts that matplotlib's own font lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FaceFlags, FT2Font
from matplotlib.text import Text

DEFAULT = "DejaVu Sans"


def drawable(words: str) -> str:
    """A character that no installed font has is written as its code, which keeps names apart."""
    return "".join(c if c.isascii() or _font_for(c) else ascii(c)[1:-1] for c in words)


def use_fallbacks(figure: Figure) -> bool:
    """Give every text the fonts that its characters need. Returns whether all are TrueType."""
    truetype = True
    for text in figure.findobj(Text):
        if not (words := text.get_text()).isascii():
            paths = [path for path in dict.fromkeys(map(_font_for, words)) if path]
            text.set_fontfamily(list(dict.fromkeys([DEFAULT, *map(_family, paths)])))
            truetype &= all(path.lower().endswith(".ttf") for path in paths)
    return truetype


@cache
def _font_for(character: str) -> str:
    """The file of a font that has it, or nothing."""
    default = font_manager.findfont(DEFAULT)
    if font_manager.get_font(default).get_char_index(ord(character)):
        return str(default)
    return next((path for path, font in _installed() if font.get_char_index(ord(character))), "")


@cache
def _family(path: str) -> str:
    if all(entry.fname != path for entry in font_manager.fontManager.ttflist):
        font_manager.fontManager.addfont(path)  # installed since matplotlib listed its fonts
    return FT2Font(path).family_name


@cache
def _installed() -> list[tuple[str, FT2Font]]:
    """Upright sans-serif fonts first."""

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return "bold" in name or "italic" in name, "sans" not in name, name

    fonts = []
    for path in sorted(font_manager.findSystemFonts(), key=preference):
        with suppress(OSError, RuntimeError):
            font = FT2Font(path)
            if FaceFlags.SCALABLE in font.face_flags and "Last Resort" not in font.family_name:
                fonts.append((path, font))
    return fonts
