"""Rectangles of whole pixels."""

from typing import NamedTuple


class Window(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def scaled(self, factor: int) -> "Window":
        return Window(*(edge * factor for edge in self))
