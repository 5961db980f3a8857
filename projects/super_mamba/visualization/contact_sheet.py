"""A sheet of crops, one for each object."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..media.preprocessing import View
from .fonts import legible, sized_font

COLUMNS = 10
SHEET_LENGTH = 100
SIDE = 128
CAPTION_HEIGHT = 34
CONTEXT = 2.0  # a crop's side over its object's longer one
LEAST_CROP = 48  # in the source's pixels
FRAME_COLOURS = (255, 220, 0), (0, 220, 255)


class Tile(NamedTuple):
    number: int
    class_name: str
    caption: str
    crop: tuple[Image.Image, np.ndarray]


def crop_around(view: View, *coco_boxes: np.ndarray) -> tuple[Image.Image, np.ndarray]:
    """Give a square picture around the first box, no larger than a sheet shows it, and each box's corners as shares."""
    boxes = np.array(coco_boxes)
    coco_box = boxes[0]
    extent = np.array([view.width, view.height])
    side = min(max(round(CONTEXT * coco_box[2:].max()), LEAST_CROP), extent.min())
    low = (coco_box[:2] + (coco_box[2:] - side) / 2).round().astype(int).clip(0, extent - side)
    picture = Image.fromarray(view.picture_of([*low.tolist(), *(low + side).tolist()]))
    corners = np.hstack([boxes[:, :2] - low, boxes[:, :2] + boxes[:, 2:] - low]) / side
    return picture.resize((SIDE, SIDE)) if side > SIDE else picture, corners


def contact_sheet(tiles: Sequence[Tile]) -> Image.Image:
    """Lay the crops out by their numbers, each over its number, class and caption."""
    width = SIDE + 4
    height = SIDE + CAPTION_HEIGHT
    sheet = Image.new("RGB", (min(len(tiles), COLUMNS) * width, math.ceil(len(tiles) / COLUMNS) * height))
    for place, tile in enumerate(sorted(tiles, key=lambda tile: tile.number)):
        cell = Image.new("RGB", (SIDE, height))
        picture, corners = tile.crop
        cell.paste(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        pen = ImageDraw.Draw(cell)
        for box, colour in zip(corners, FRAME_COLOURS, strict=False):
            pen.rectangle((SIDE * box + (-2, -2, 1, 1)).clip(0, SIDE - 1).tolist(), outline=colour)
        name = legible(tile.class_name)
        caption = legible(tile.caption)
        pen.text((1, SIDE + 1), f"{tile.number}  {name}", "white", sized_font(12, name))
        pen.text((1, SIDE + 16), caption, (190, 190, 190), sized_font(12, caption))
        sheet.paste(cell, (place % COLUMNS * width + 2, place // COLUMNS * height))
    return sheet
