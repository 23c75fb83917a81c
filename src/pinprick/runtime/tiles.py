"""Cutting an image into overlapping tiles. Knows no model."""

from collections.abc import Iterator
from typing import NamedTuple

from pinprick.core.windows import Window


class Tile(NamedTuple):
    outer: Window
    """What the network sees."""
    inner: Window
    """What it answers for. Inner windows cover every pixel exactly once."""

    @property
    def kept(self) -> tuple[slice, slice]:
        """The inner window, within the outer."""
        top, left = self.outer.top, self.outer.left
        inner = self.inner
        return Window(inner.top - top, inner.left - left, inner.bottom - top, inner.right - left).slices


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def cut_tiles(shape: tuple[int, int], size: int, context: int, multiple: int, shift: int = 0) -> Iterator[Tile]:
    """Tiles in reading order, of `size` plus `context` on each side.

    Every tile starts on a multiple of `multiple`, so a strided network samples the same pixels whatever
    the grid. `shift` moves the grid.
    """
    size, context, shift = (round_up(value, multiple) for value in (size, context, shift))
    height, width = shape

    def spans(length: int) -> list[tuple[int, int]]:
        starts = [0, *range(shift % size or size, length - context, size)]
        return list(zip(starts, [*starts[1:], length], strict=True))

    for top, bottom in spans(height):
        for left, right in spans(width):
            outer = Window(
                max(top - context, 0),
                max(left - context, 0),
                min(bottom + context, height),
                min(right + context, width),
            )
            yield Tile(outer, Window(top, left, bottom, right))
