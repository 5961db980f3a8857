"""LLVM code that transposes 16 x 16 floats in place. `first` points to the first row, as a vector."""

from typing import Any

from llvmlite import ir

_SIDE = 16


def transpose_whole(builder: Any, first: Any) -> None:
    """Shuffle whole rows, each of which is one of AVX-512's registers."""
    places = [builder.gep(first, [ir.IntType(32)(row)]) for row in range(_SIDE)]
    rows = [builder.load(place, align=4) for place in places]
    halves = [
        ir.VectorType(ir.IntType(32), _SIDE)([half + lane // 2 + _SIDE * (lane % 2) for lane in range(_SIDE)])
        for half in (0, 8)
    ]
    for _ in range(4):  # four perfect shuffles swap the bits of the row and the column
        rows = [builder.shuffle_vector(rows[row], rows[row + 8], half) for row in range(8) for half in halves]
    for row, place in zip(rows, places, strict=True):
        builder.store(row, place, align=4)


def transpose_in_quarters(builder: Any, first: Any) -> None:
    """Go by blocks of 8 x 8, which fit narrower registers, and shuffle within 128 bits until the last step."""
    start = builder.bitcast(first, ir.VectorType(ir.FloatType(), 8).as_pointer())
    pick = ir.VectorType(ir.IntType(32), 8)
    steps = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
    )  # how far apart the two rows are, the lanes that the first takes, and the offset of those of the second

    def places(down: int, across: int) -> list[Any]:
        return [builder.gep(start, [ir.IntType(32)(2 * (8 * down + row) + across)]) for row in range(8)]

    def transposed(down: int, across: int) -> list[Any]:
        rows = [builder.load(place, align=4) for place in places(down, across)]
        for distance, lanes, offset in steps:
            picks = pick(lanes), pick([lane + offset for lane in lanes])
            rows = [
                builder.shuffle_vector(rows[x & ~distance], rows[x | distance], picks[bool(x & distance)])
                for x in range(8)
            ]
        return [rows[x] for x in (0, 2, 1, 3, 4, 6, 5, 7)]

    for blocks in [(0, 0)], [(1, 1)], [(0, 1), (1, 0)]:
        for (down, across), rows in [(block, transposed(*block)) for block in blocks]:
            for row, place in zip(rows, places(across, down), strict=True):
                builder.store(row, place, align=4)
