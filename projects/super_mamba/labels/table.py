"""CSV files of labels: what their columns mean, the object in each row, and text that stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..identity import class_name
from .scenes import Box, bounds, box_around, polygon_box
from .text import numbers, read_text

MOST_TITLE_LINES = 20
# Each meaning's column names, likeliest first, in lower case and with nothing but letters and digits.
_COLUMNS = {
    "file": "video videoname clip filename imagepath imagename filepath imagefile image images file path img imageid",
    "frame": "frame framenumber frameid frameindex frameidx frameno",
    "class": "classname categoryname labelname class category label labels species name type classid categoryid",
    "split": "split subset set",
    "left": "xmin x1 left xtl bbleft bboxx",
    "top": "ymin y1 top ytl bbtop bboxy",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "x": "x col column",
    "y": "y row",
    "width": "bboxwidth boxwidth bbwidth bboxw w width",
    "height": "bboxheight boxheight bbheight bboxh h height",
}
QUAD = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
_COLUMNS |= {name: name for name in QUAD}
_FORMULA = re.compile(r"'*([\t\r]|\s*[=+@-])")
# The ways to give an object's place, in the order in which they are tried.
_SHAPES = (
    QUAD,
    ("left", "top", "right", "bottom"),
    ("cx", "cy", "width", "height"),
    ("left", "top", "width", "height"),
    ("x", "y", "width", "height"),
    ("cx", "cy"),
    ("x", "y"),
)


def as_text(text: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def column_names(meaning: str) -> list[str]:
    return _COLUMNS[meaning].split()


class NoLabelColumns(InputError):
    """A table does not say which file each row is for, or where its object lies."""


def _meanings(header: list[str]) -> dict[str, int]:
    names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    places = {key: [names.index(x) for x in spellings.split() if x in names] for key, spellings in _COLUMNS.items()}
    return {meaning: found[0] for meaning, found in places.items() if found}


class LabelTable:
    """A file with a row for each object. `columns` names its columns, with commas, in place of any header."""

    def __init__(self, path: Path, columns: str | None = None) -> None:
        self.path = path
        self._text = read_text(path).replace("\r\r\n", "\n")
        lines = enumerate(io.StringIO(self._text, newline=None))
        starts = list(islice(((number, line) for number, line in lines if line.strip(" ,;\t\n")), MOST_TITLE_LINES))
        for number, line in starts:  # the header may come after a title
            self._skipped_lines = number
            self._separator = max("\t;,", key=line.count)
            _, first_row = next(self._rows(), ("", []))
            self._columns = _meanings(columns.split(",") if columns else first_row)
            self.shape = next((shape for shape in _SHAPES if self._columns.keys() >= set(shape)), ())
            if "file" in self._columns and self.shape:
                break
        else:
            found = columns or (starts[0][1].strip()[:200] if starts else "none")
            raise NoLabelColumns(
                f"{path} needs columns such as image,class,xmin,ymin,xmax,ymax or video,frame,class,x,y,w,h or "
                f"image,x,y. It has {found}. Name them with --columns."
            )
        self._has_header = not columns or not any(re.match(r"[-+.]?\d", x) for x in self._place(self._cells(first_row)))
        self._require_plain_numbers()

    def _require_plain_numbers(self) -> None:
        """Refuse a mark in a number that may part thousands: any but the table's usual mark for decimals."""
        marked = [(where, cell) for where, cells in self for cell in self._place(cells) if "," in cell or "." in cell]
        has_decimal_commas = self._separator == ";" and any("," in cell for _, cell in marked)
        unusual = r"\." if has_decimal_commas else ","
        for where, cell in marked:
            if re.fullmatch(rf"[1-9]\d{{0,2}}{unusual}\d{{3}}([.,]\d+)?", cell):
                raise InputError(f"{where}: {cell} may have a mark for thousands. Save numbers as 1234.5, with none.")

    def _rows(self) -> Iterator[tuple[str, list[str]]]:
        lines = islice(io.StringIO(self._text, newline=None), self._skipped_lines, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield f"{self.path}, line {self._skipped_lines + reader.line_num}", cells
        except csv.Error as error:
            line = self._skipped_lines + reader.line_num
            raise InputError(f"{self.path}, line {line} cannot be read as CSV: {error}.") from error

    def _cells(self, row: list[str]) -> dict[str, str]:
        return {meaning: from_text(row[index]) if index < len(row) else "" for meaning, index in self._columns.items()}

    def _place(self, cells: dict[str, str]) -> list[str]:
        return [cells[meaning] for meaning in self.shape]

    def __iter__(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield where each row is, and its cells by their meaning."""
        rows = self._rows()
        if self._has_header:
            next(rows)
        return ((where, self._cells(row)) for where, row in rows)

    @property
    def has_points(self) -> bool:
        return len(self.shape) == 2

    def box(self, cells: dict[str, str], default_class: str, point_size: float) -> Box | None:
        """Give a row's box, or None if the row only says that its image has no objects."""
        place = self._place(cells)
        if not any(place):
            return None
        x, y, *rest = numbers(cell.replace(",", ".") for cell in place)
        name = class_name(cells.get("class", default_class))
        if self.shape == QUAD:
            return polygon_box([x, y, *rest], name)
        if "right" in self.shape:
            return Box(bounds([x, y, *rest]), name)
        width, height = rest or (point_size, point_size)
        is_centre = self.has_points or "cx" in self.shape
        return Box(box_around(x, y, width, height) if is_centre else (x, y, x + width, y + height), name)
