"""Ops that write along one dim, where an array of indices says: the inverses of the gathers."""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from stridekit._primitives import Lookup, lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, at_least_1d, checked_dim
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops._support.records import field_views, has_gaps
from stridekit.ops._support.results import backend_for, checked_out, deliver, destination, driver_for, materialize
from stridekit.ops._support.values import (
    apart,
    castable,
    in_runs,
    is_best_in_portions,
    lies_in_runs,
    run_start,
    values_for,
)
from stridekit.ops.gathers import checked_indices, element_lookup, sent_indices


@op("x", "source", "out")
def index_copy(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, out: Array = None) -> Array:
    """`x` with the slices of `source` along `dim` in the places that a 0-d or 1-D `index` names.

    With ``out=x`` it touches only those slices. Negative indices count from the end, and where one repeats, the last
    slice wins. `source` is cast as in `assign`.

    Examples
    --------
    >>> cache = np.zeros((3, 2), int)
    >>> sk.index_copy(cache, 0, [2, 0], [[1, 2], [3, 4]], out=cache)
    array([[3, 4],
           [0, 0],
           [1, 2]])
    """
    data, picks = view_of(x), checked_indices(index, "index")
    whole, values = at_least_1d(data), at_least_1d(values_for(data, source, "source"))
    along = checked_dim(dim, whole.ndim)
    if picks.ndim > 1:
        raise ValueError(f"index has shape {picks.shape}, but it must be 0-d or 1-D")
    like = whole.repeated(along, picks.count())
    if not values.has_shape_of(like):
        raise ValueError(f"source has shape {values.shape}, but for x and index it must have {like.shape}")
    picks = at_least_1d(sent_indices(picks, data, whole.extent(along), "wrap", "index"))
    return updated(data, along, picks, along, values, out)


@op("x", "source", "out")
def scatter(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, out: Array = None) -> Array:
    """`x` with, for each place in `index`, the element of `source` at that place, but for `dim`, where the index says.

    `index` is as for `gather`. `source` is a scalar, or at least as large as `index` in each dim; it is cast as in
    `assign`. With ``out=x`` only those elements are touched. Where an index repeats, the last value wins.

    Examples
    --------
    >>> sk.scatter(np.zeros((2, 3), int), 1, [[2], [0]], 1)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    data, picks = view_of(x), checked_indices(index, "index")
    values, along = values_for(data, source, "source"), checked_dim(dim, data.ndim or 1)
    picks = at_least_1d(element_lookup(at_least_1d(data), along, picks).index)
    fits = values.ndim == picks.ndim
    for each in range(picks.ndim if fits else 0):
        fits = fits and values.extent(each) >= picks.extent(each)
    if values.ndim and not fits:
        raise ValueError(f"source has shape {values.shape}, but it must be a scalar or cover index, of {picks.shape}")
    return updated(data, along, picks, 0, values.spread(picks, 0), out)


def updated(data: View, dim: int, index: View, first: int, source: View, out: Any) -> Any:
    """`data` with `source` written along `dim`. The dims of `index` are those of `source` from `first` on."""
    driver, extent = driver_for(data), at_least_1d(data).extent(dim)
    target = destination(data, data.dtype, None, data) if out is None else checked_out(out, data, data.dtype)
    driver.primitive("scatter")  # A backend that lacks it leaves `out` unchanged.
    driver.check(lookup(index, extent, 0, "wrap", "index"))
    source = castable(source, data.dtype)
    if out is None:
        driver.move(target, data, None)
    else:
        source, index = apart(source, target), apart(index, target)
        if not _is_same(target, data):
            materialize(data, out)
    whole = at_least_1d(target)
    term = lookup(index.spread(source, first), extent, whole.stride(dim), "wrap", "index")
    scattered(whole.repeated(dim, 1).spread(source, 0), source, (term,), first + index.ndim)
    return deliver(target, out)


def _is_same(target: View, data: View) -> bool:
    if target.array is data.array:
        return True
    return backend_for(data).on_host and target.addresses == data.addresses and target.strides == data.strides


def scattered(target: View, source: View, lookups: tuple[Lookup, ...], first: int) -> None:
    """Write `source` by lookups that have been checked, and whose indices do not move along the dims from `first` on.

    The primitive needs values of the target's dtype, and is quickest if their slices are contiguous. Values that are
    not so are copied first, a portion at a time if they are many.
    """
    if not target.count():
        return
    dtype = target.dtype
    if lies_in_runs(source, dtype, run_start(target, first)) or not is_best_in_portions(source, dtype):
        write_fields(target, in_runs(source, dtype, run_start(target, first)), lookups)
        return
    views = [target, source, *[term.index for term in lookups]]
    # Where an index repeats the last value wins, so the dims along which the target stands still keep their order.
    ordered = [dim for dim in range(target.ndim) if not target.stride(dim)]
    for into, values, *indices in portions(views, portion_size(source, dtype), ordered):
        terms = tuple([_with_index(lookups[place], indices[place]) for place in range(len(lookups))])
        write_fields(into, in_runs(values, dtype, run_start(into, first)), terms)


def write_fields(target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
    """Write values of the target's dtype by lookups, or with none as a copy does. The gaps of a record are kept."""
    if not target.count():
        return
    if target.has_numbers() or not has_gaps(target.dtype):
        _write(target, source, lookups)
        return
    for into, field in zip(field_views(target), field_views(source), strict=True):
        _write(into, field, tuple([_with_index(term, term.index.spread(into, 0)) for term in lookups]))


def _with_index(term: Lookup, index: View) -> Lookup:
    return lookup(index, term.extent, term.stride, term.mode, term.name)


def _write(target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
    if lookups:
        driver_for(target).primitive("scatter")(target, source, lookups)
    else:
        driver_for(target).move(target, source, None)
