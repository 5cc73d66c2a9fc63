from collections.abc import Iterator
from typing import Any

import numpy as np

from stridekit._view import View

class Conversion:
    rule: str
    scale: View | None
    shift: View | None
    nan: int | None
    limits: tuple[float, float] | None
    def __init__(
        self, rule: str, scale: View | None = None, shift: View | None = None, nan: Any = None, limits: Any = None
    ) -> None: ...

class Lookup:
    index: View
    extent: int
    stride: int
    mode: str
    name: str
    def error(self, value: int) -> IndexError: ...

class Parts:
    whole: View
    items: list[Any]
    dim: int
    joins: bool
    def item(self, number: int, width: int = -1) -> View: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[View, View]]: ...

def lookup(index: View, extent: int, stride: int, mode: str, name: str) -> Lookup: ...
def parts(whole: View, dim: int, items: list[Any], joins: bool) -> Parts: ...
def stacked(whole: View, items: list[Any], pads: bool) -> Parts: ...
def joined_extent(items: list[Any], dim: int) -> int: ...
def largest_extents(items: list[Any]) -> list[int] | None: ...
def shared_dtype(items: list[Any]) -> np.dtype[Any] | None: ...
def distinct_dtypes(items: list[Any]) -> list[np.dtype[Any]]: ...
