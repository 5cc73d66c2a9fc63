"""Ops that keep the lower or the upper triangle of each matrix."""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, clamped
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for


@op("x", "out")
def tril(x: ArrayLike, diagonal: SupportsIndex = 0, *, out: Array = None) -> Array:
    """Return the lower triangle of each matrix in the last two dims of `x`.

    The elements with ``column - row > diagonal`` become zero.

    Examples
    --------
    >>> sk.tril([[1, 2], [3, 4]])
    array([[1, 0],
           [3, 4]])
    """
    return triangle(x, diagonal, False, out)


@op("x", "out")
def triu(x: ArrayLike, diagonal: SupportsIndex = 0, *, out: Array = None) -> Array:
    """Return the upper triangle of each matrix in the last two dims of `x`.

    The elements with ``column - row < diagonal`` become zero.

    Examples
    --------
    >>> sk.triu([[1, 2], [3, 4]], 1)
    array([[0, 2],
           [0, 0]])
    """
    return triangle(x, diagonal, True, out)


def triangle(x: Any, diagonal: Any, upper: bool, out: Any) -> Any:
    """Do the work of `triu` if `upper` is set, and of `tril` otherwise."""
    source = view_of(x)
    if source.ndim < 2:
        raise ValueError(f"x has shape {source.shape}, but it must have 2 dims or more")
    edge = clamped(diagonal, "diagonal", -source.extent(source.ndim - 2), source.extent(source.ndim - 1))
    target = destination(source, source.dtype, out, source)
    if target.count():
        driver_for(source).triangle(target, source, edge, upper)
    return deliver(target, out)
