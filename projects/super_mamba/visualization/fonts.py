"""Fonts for users' text, such as class names in Chinese."""

import logging
from contextlib import suppress
from functools import cache, lru_cache

from anyascii import anyascii
from matplotlib.font_manager import findfont, findSystemFonts
from matplotlib.ft2font import FT2Font
from PIL import ImageFont


@lru_cache(8)
def _characters(font_file: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # a damaged font
        font = FT2Font(font_file)
        if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):
            return frozenset(font.get_charmap())
    return frozenset()


@cache
def _font_files() -> list[str]:
    """List Matplotlib's own font, and then this machine's, the plain ones first."""
    installed = sorted(findSystemFonts(), key=lambda file: ("regular" not in file.lower(), file))
    return [default_font(), *installed]


@cache
def default_font() -> str:
    return str(findfont("DejaVu Sans"))


@cache
def _font_with(characters: frozenset[int]) -> str | None:
    return next((file for file in _font_files() if characters <= _characters(file)), None)


@cache
def _advise_once() -> None:
    advice = "No font here has the letters of some names, so pictures spell them in Latin ones. Install Noto Sans CJK."
    logging.getLogger("super_mamba").warning(advice)


def font_for(text: str) -> str | None:
    """Give the file of a font that has all the characters of `text`, if there is one."""
    characters = frozenset(ord(x) for x in text if x.isprintable() and not x.isdigit())
    return default_font() if characters <= _characters(default_font()) else _font_with(characters | {ord("0")})


@lru_cache
def sized_font(size: int, text: str = "") -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_for(text) or default_font(), size)


def legible(text: str) -> str:
    """Give `text`, or its spelling in Latin letters if no font can show it."""
    text = text.encode(errors="backslashreplace").decode()  # a file's name need not be valid text
    if font_for(text):
        return text
    _advise_once()
    return anyascii(text)
