"""Reading label files, within their limits of size, and writing their text."""

import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from ..errors import InputError

MAX_JSON_BYTES = 2_000_000_000  # COCO's train2017 is 470 MB
MAX_TEXT_BYTES = 100_000_000


def read_label_file(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes; the limit is {limit:,}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_json(path: Path) -> Any:
    content = read_label_file(path, MAX_JSON_BYTES)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error


def read_xml(path: Path, limit: int = MAX_TEXT_BYTES) -> Any:
    """Give the root element, with every tag in lower case and without its namespace."""
    content = read_label_file(path, limit).removeprefix(BOM_UTF8).lstrip()
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} cannot be read as XML: {error.msg}.") from error
    definitions = root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise InputError(f"{path} cannot be read as XML: it defines entities.")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_text(path: Path) -> str:
    try:
        return read_label_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Yield where each line is, and its text, unless it is blank. CR CR LF, as in some DOTA files, is one line end."""
    for number, line in enumerate(read_text(path).replace("\r\r\n", "\n").splitlines(), 1):
        if line := line.strip():
            yield f"{path}, line {number}", line


def numbers(words: Iterable[Any]) -> list[float]:
    values = []
    for word in words:
        try:
            value = float(word)
        except (TypeError, ValueError):
            value = math.nan
        if value - value:  # which is 0 unless it is NaN or infinite
            raise ValueError(f"{word!r} is not a number")
        values.append(value)
    return values


def decimal(value: float, places: int = 2) -> str:
    """Write a number with no exponent and no needless zeros."""
    return f"{value:z.{places}f}".rstrip("0").rstrip(".")


def without_controls(text: str) -> str:
    """Replace what XML cannot hold."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def text_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
