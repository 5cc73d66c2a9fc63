"""`collate`, which pads, stacks and converts the items of a batch.

This file handles items that are arrays. `_support/samples.py` takes apart samples that have fields, such as dicts, and
calls `collate` for each field.

The part of the batch that belongs to one item is its *slot*. The item fills a box in its slot, and the rest is padding.
"""

import reprlib
import string
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._primitives import distinct_dtypes, joined_extent, largest_extents, parts, shared_dtype, stacked
from stridekit._view import View
from stridekit.backends.table import is_plain_list, view_of
from stridekit.ops._support.arguments import Array, checked_dim, checked_size, choice, integer
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.precision import refuse_inexact
from stridekit.ops._support.results import deliver, driver_for, on_backend_of
from stridekit.ops._support.samples import are_arrays, collate_samples
from stridekit.ops.joins import item_view, join_inputs, joined_destination, joined_dtype, listed
from stridekit.ops.layouts import Layout, letters, parse
from stridekit.ops.patterns import fill_scalar
from stridekit.ops.reorder import (
    checked_factors,
    checked_nan,
    has_wide_integers,
    placed_factors,
    refuse_nan,
    reorder,
    rounding_conversion,
    target_dtype,
)

# The position of an alignment in this tuple is `halves_before`: how many halves of the padding lie before the item.
ALIGNMENTS = ("start", "center", "end")
_ndarray = np.ndarray


class BatchMaker:
    """Another library's interface passes this as `out`, to choose the dtype and the memory of a new batch.

    ``promote(dtypes)`` gives the batch's dtype from the items'. ``allocate(shape, dtype)`` gives the NumPy array to
    fill, or `None` for the usual memory.
    """

    def __init__(self, promote: Callable[..., np.dtype], allocate: Callable[..., Any]) -> None:
        self.promote = promote
        self.allocate = allocate


@op("out", each="arrays")
def collate(
    arrays: Iterable[Any],
    src: str | None = None,
    dst: str | None = None,
    *,
    fields: Mapping[Any, Mapping[str, Any]] | None = None,
    size: Mapping[Any, SupportsIndex] | None = None,
    multiple: Mapping[Any, SupportsIndex] | None = None,
    truncate: bool = False,
    lengths: bool = False,
    fill: Any = 0,
    align: str = "start",
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    dim: SupportsIndex | str | None = None,
    nan: int | None = None,
    out: Array = None,
) -> Array:
    """Stack the items of a batch along a new first dim, padding each to the largest extents and converting it.

    A sample may also be a tuple, a named tuple, a dict or a list that holds arrays, nested to any depth. The batch then
    has the structure that PyTorch's ``default_collate`` gives: each field of arrays is collated, numbers become a
    vector, and strings a list. A list of plain numbers is one array.

    Parameters
    ----------
    src, dst
        The layout tags of one item (see `Layout`), as it is given and as it is in the batch. `src` may not have blocks.
        All items must have the same extent along the letter ``c``, unless `size` names it.
    fields
        Keywords for single fields of a sample, by key or position: ``{"labels": {"fill": -100}}``. A field that has
        fields of its own takes `fields` in turn. For samples with fields, only `fill`, `align` and `multiple` may be
        given outside `fields`, and they then hold for every field of arrays.
    size
        Extents to pad to in place of the largest, by letter or by dim of an item: ``{0: 512}``, ``{"h": 640}``.
    multiple
        Pads dims further, up to a multiple: ``{0: 8}``.
    truncate
        Cuts an item that is larger than `size`, and keeps the side that `align` names.
    lengths
        Makes the result ``(batch, lengths)``, where ``lengths`` is an int64 vector with each item's extent along its
        first dim, after any cut.
    fill
        What the padding holds: one value, or one for each index of `dim`. It is a value of the result, and is
        not scaled.
    align
        Where an item lies in its padding: at the ``"start"``, the ``"end"`` or the ``"center"``. If a centered item has
        an odd amount of padding, the extra element comes after it.
    dtype, scale, shift, nan
        These convert the values as in `reorder`.
    dim
        The letter, or the dim of an item, along which a vector `scale`, `shift` or `fill` runs. The vector's length is
        the extent of that dim in the batch.

    Examples
    --------
    >>> sk.collate([[1, 2, 3], [4]], fill=-1)
    array([[ 1,  2,  3],
           [ 4, -1, -1]])
    >>> images = [np.zeros((4, 6, 3), "uint8"), np.zeros((5, 2, 3), "uint8")]
    >>> sk.collate(images, "hwc", "chw", size={"h": 8}, dtype="float32", scale=1 / 255).shape
    (2, 3, 8, 6)
    >>> sk.collate([{"ids": [1, 2], "label": 7}, {"ids": [3], "label": 8}], fields={"ids": {"fill": -1}})
    {'ids': array([[ 1,  2],
           [ 3, -1]]), 'label': array([7, 8])}
    """
    is_listed = type(arrays) is list or type(arrays) is tuple
    if not is_listed or fields is not None or not (are_plain_arrays(arrays) or are_arrays(arrays, dtype, out)):
        keywords: Any = {"src": src, "dst": dst, "fields": fields, "fill": fill, "align": align, "out": out}
        keywords |= {"size": size, "multiple": multiple, "truncate": truncate, "lengths": lengths}
        keywords |= {"dtype": dtype, "scale": scale, "shift": shift, "dim": dim, "nan": nan}
        if is_listed:
            return collate_samples(arrays, keywords, collate)
        return collate(listed(arrays), **keywords)
    maker = None
    if out is not None and type(out) is BatchMaker:
        maker = out
        out = None

    # Find the shape of a slot.
    is_scaled = scale is not None or shift is not None
    items = join_inputs(arrays, dtype, None if is_scaled else "round", out, nan)
    first = item_view(items[0])
    names, order, blocked = item_layout(src, dst, first.shape)
    extents = padded_extents(items, size, multiple, checked_flag(truncate, "truncate"), names)
    halves_before = ALIGNMENTS.index(choice(align, "align", ALIGNMENTS))
    along = -1 if dim is None else item_dim(dim, names, first.ndim, "dim")
    channels = None if along < 0 else extents[along]

    shared = shared_dtype(items)
    # Even items of one dtype may differ from their views: the view of an array of 0-length strings has length 1.
    if shared is None or shared is not first.dtype:
        items = typed_items(arrays, items)
        shared = shared_dtype(items)
    if truncate:
        limits = extents_by_dim(size, "size", names, first.ndim)
        items = [cut_item(item, limits, halves_before) for item in items]
    item_lengths = first_extents(items) if checked_flag(lengths, "lengths") else None

    # Find the dtype of the batch.
    kinds = [shared] if shared is not None else distinct_dtypes(items)
    if maker is not None and dtype is None:
        kind = target_dtype(maker.promote(kinds), None, None, is_scaled)
    elif shared is not None or (dtype is None and out is None):
        kind = target_dtype(joined_dtype(kinds, None, None) if shared is None else shared, dtype, out, is_scaled)
    else:
        kind = joined_dtype([target_dtype(each, dtype, out, is_scaled) for each in kinds], dtype, out)
    padding = on_backend_of(view_of(fill_values(fill, first.retyped(kind), channels)), first, "fill")

    # Find memory for the batch. If `dst` has blocks, this is a plain batch, which a last pass puts into blocks.
    like = first.restrided((len(items), *[extents[each] for each in order]), None)
    if maker is not None:
        out = maker.allocate(batch_shape(like.dense(kind, None), blocked), kind)
    cannot_fail = shared is not None and first.has_numbers()
    target = joined_destination(like, kind, None if blocked else out, items, cannot_fail)

    # The checks of `scale`, `shift` and `nan` depend on the source's dtype, so each dtype among the items gets its own.
    scalings = {}
    nans = {}
    for each in kinds:
        nans[each] = checked_nan(nan, each, kind)
        refuse_nan(nans[each], target)
        factors = checked_factors(scale, shift, "dim", dim, channels, each, kind)
        if factors is not None and (has_wide_integers(target) or has_wide_integers(first.retyped(each))):
            for item in [item for item in items if item.dtype == each]:
                refuse_inexact(item_view(item), lambda values: [values], kind, *factors)
        target, scalings[each] = placed_factors(factors, target, out)

    # Write the items through a view of the batch that has its dims in their order.
    whole = target.permuted((0, *[1 + order.index(each) for each in range(first.ndim)]))
    if whole.count() and whole.backend.holds_data:
        for each in kinds:
            scalings[each] = spread_factors(scalings[each], whole.selected(0, 0), along), nans[each]
        if padding.ndim:
            padding = padding.spread(whole.selected(0, 0), along)
        write_batch(whole, items, scalings, order, padding, halves_before)
    batch = reorder(target.array, *blocked, dtype=kind, out=out) if blocked else deliver(target, out)
    return batch if item_lengths is None else (batch, item_lengths)


def are_plain_arrays(arrays: Any) -> bool:
    """Return whether a quick look at the items' types shows that none has fields.

    Tensors need no test of their own, because `@op` has already turned them into views.
    """
    for item in arrays:
        if type(item) is not _ndarray and type(item) is not View and not is_plain_list(item):
            return False
    return True


def checked_flag(flag: Any, name: str) -> bool:
    """Return the argument `name` as a bool. It may be a bool, 0, 1 or `None`."""
    if flag is False or flag is None:
        return False
    if not isinstance(flag, (int, np.bool_)) or flag not in (0, 1):
        raise TypeError(f"{name} is {reprlib.repr(flag)}, but it must be True or False")
    return bool(flag)


def item_layout(src: Any, dst: Any, shape: tuple[int, ...]) -> tuple[tuple[str, ...], tuple[int, ...], tuple[str, ...]]:
    """Check the tags against the `shape` of an item, and return three tuples.

    The first holds the letters of an item's dims. The second holds those dims, by number, in their order in the batch.
    The third is empty unless `dst` has blocks; then it holds the two tags with which `reorder` puts a plain batch into
    them.
    """
    if src is None and dst is None:
        return (), tuple(range(len(shape))), ()
    before = parse(src, "src")
    after = parse(src if dst is None else dst, "dst")
    names = letters(before)
    order = letters(after)
    if len(names) != len(before):
        raise ValueError(f"src is {src!r}, but its blocks hide an item's extents; reorder the items out of them first")
    if set(names) != set(order):
        raise ValueError(f"src is {src!r} and dst is {dst!r}, but the two tags must use the same letters")
    if len(names) != len(shape):
        raise ValueError(f"arrays[0] has shape {shape}, but src {src!r} needs {len(names)} dims")
    blocked: tuple[str, ...] = ()
    if len(order) != len(after):
        batch_letter = max(set(string.ascii_lowercase) - set(names), default="a")  # Any unused letter will do.
        blocked = batch_letter + "".join(order), batch_letter + dst
    return tuple(names), tuple([names.index(letter) for letter in order]), blocked


def item_dim(key: Any, names: tuple[str, ...], ndim: int, name: str) -> int:
    """Return the number of the item's dim that `key` means. `key` is a number, or one of the letters in `names`."""
    if not isinstance(key, str):
        return checked_dim(key, ndim, name)
    if key.lower() not in names:
        raise ValueError(
            f"{name} is {key!r}, but it must be a dim of an item, or one of the letters {list(names)} of src"
        )
    return names.index(key.lower())


def batch_shape(plain: View, blocked: tuple[str, ...]) -> tuple[int, ...]:
    """Return the shape of the result. `plain` is the batch before the tags in `blocked` put it into blocks."""
    if not blocked:
        return plain.shape
    return Layout(blocked[1], **dict(zip(blocked[0], plain.shape, strict=True))).shape


def padded_extents(items: list[Any], size: Any, multiple: Any, truncate: bool, names: tuple[str, ...]) -> list[int]:
    """Return the extents of a slot, in the items' order of dims."""
    extents = largest_extents(items)
    if extents is None:
        place = [item.ndim == items[0].ndim for item in items].index(False)
        raise ValueError(
            f"arrays[{place}] has shape {items[place].shape}, but arrays[0] has {items[0].shape}; "
            "they must have one number of dims"
        )
    may_pad_channels = "c" in names and joined_extent(items, -1) < 0
    if size is None and multiple is None and not may_pad_channels:
        return extents
    sizes = extents_by_dim(size, "size", names, len(extents))
    if may_pad_channels and names.index("c") not in sizes:
        refuse_other_channels(items, names.index("c"))
    for dim, extent in sizes.items():
        if extent < extents[dim] and not truncate:
            key = list(size)[list(sizes).index(dim)]
            place = [item.shape[dim] > extent for item in items].index(True)
            raise ValueError(
                f"arrays[{place}] has shape {items[place].shape}, which exceeds size[{key!r}] = {extent}; "
                "truncate=True would cut it"
            )
        extents[dim] = extent
    for dim, step in extents_by_dim(multiple, "multiple", names, len(extents)).items():
        if step == 0:
            raise ValueError(f"multiple is {dict(multiple)}, but each of its values must be 1 or more")
        extents[dim] += -extents[dim] % step  # This rounds up to a multiple of `step`.
    return extents


def extents_by_dim(given: Any, name: str, names: tuple[str, ...], ndim: int) -> dict[int, int]:
    """Check the mapping `size` or `multiple`, and return it with the number of a dim in place of each key."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{name} is {reprlib.repr(given)}, but it must map dims or letters to extents, as {{0: 8}} does"
        )
    extents = {}
    for key, value in given.items():
        label = f"{name}[{key!r}]"
        extents[item_dim(key, names, ndim, f"a key of {name}")] = checked_size(integer(value, label), label)[0]
    if len(extents) != len(given):
        raise ValueError(f"{name} is {dict(given)}, which names a dim twice")
    return extents


def refuse_other_channels(items: list[Any], dim: int) -> None:
    """Refuse items that differ in their channels, since padding a grey image to RGB would turn it red."""
    channels = items[0].shape[dim]
    for place, item in enumerate(items):
        if item.shape[dim] != channels:
            raise ValueError(
                f"arrays[{place}] has shape {item.shape}, but arrays[0] has {items[0].shape}; they must have the same "
                "channels, unless size names 'c' to pad them"
            )


def kept_start(excess: int, halves_before: int) -> int:
    """Return where the part that `truncate` keeps begins, along a dim that is too long by `excess`."""
    return excess * halves_before // 2


def cut_item(item: Any, limits: dict[int, int], halves_before: int) -> Any:
    """Return a view of `item` that is no larger than `limits`, which maps dims to extents."""
    view = item_view(item)
    for dim, limit in limits.items():
        excess = view.extent(dim) - limit
        if excess > 0:
            view = view.sliced(dim, kept_start(excess, halves_before), limit)
    return view


def first_extents(items: list[Any]) -> np.ndarray:
    """Return each item's extent along its first dim, which is what ``lengths=True`` asks for."""
    if items[0].ndim == 0:
        raise ValueError("arrays[0] is 0-d, so it has no length for lengths=True to give")
    return np.array([item.shape[0] for item in items], np.int64)


def fill_values(fill: Any, like: View, extent: int | None) -> np.ndarray:
    """Return `fill` in the dtype of `like`, as a 0-d array or as a vector with a value for each index of `dim`.

    `extent` is the extent of the dim that the caller's `dim` names, or `None` if no `dim` was given.
    """
    if type(fill) is int or not is_vector(fill, like.dtype):
        return fill_scalar(fill, like, "fill")
    if extent is None:
        if like.dtype.kind in "OV":  # A sequence can be a single object or record.
            return fill_scalar(fill, like, "fill")
        raise TypeError(f"fill is {reprlib.repr(fill)}, but it must be a scalar unless dim says what it runs along")
    if len(fill) not in (1, extent):
        raise ValueError(f"fill has {len(fill)} values, but it must be a scalar or a vector of {extent} for dim")
    cells = np.zeros(len(fill), like.dtype)
    for place, value in enumerate(fill):
        cells[place : place + 1] = fill_scalar(value, like, f"fill[{place}]")
    return cells.reshape(()) if len(fill) == 1 else cells


def is_vector(fill: Any, dtype: np.dtype) -> bool:
    """Return whether `fill` is a sequence of values for an array of `dtype`, and not a single value."""
    if isinstance(fill, tuple):
        return dtype.names is None  # For records, a tuple is one value.
    return isinstance(fill, (list, range)) or (isinstance(fill, _ndarray) and fill.ndim > 0)


def typed_items(arrays: Any, items: list[Any]) -> list[View]:
    """Return views of the items, in which an empty list has the dtype of another item.

    NumPy reads an empty list as float64, which would otherwise widen the whole batch.
    """
    views = [item_view(item) for item in items]
    is_typed = [view.count() > 0 or hasattr(given, "dtype") for given, view in zip(arrays, views, strict=True)]
    dtype = views[is_typed.index(True) if True in is_typed else 0].dtype
    return [view if typed else view.retyped(dtype) for view, typed in zip(views, is_typed, strict=True)]


def spread_factors(factors: Any, slot: View, dim: int) -> Any:
    """Return the scale and the shift in the shape of `slot`, running along its `dim`; or `None` for no factors."""
    if factors is None:
        return None
    return [(factor.permuted(()) if factor.count() == 1 else factor).spread(slot, dim) for factor in factors]


def write_batch(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], padding: View, halves_before: int
) -> None:
    """Fill the batch `whole`, with one call of a primitive if the items allow it.

    `whole` has its dims in the items' order, and `order` lists those dims as the batch has them. `scalings` maps each
    dtype among the items to a pair: its scale and shift, and its `nan`. `padding` is 0-d, or has the shape of a slot.
    """
    first = item_view(items[0])
    if len(scalings) == 1:
        factors, nan = scalings[first.dtype]
        conversion = rounding_conversion(first.dtype, whole.dtype, factors, nan)
        if first.has_shape_of(whole.selected(0, 0)) and joined_extent(items, -1) >= 0:  # No item needs padding.
            return driver_for(whole).copy(parts(whole, 0, items, True), conversion)
        is_plain = factors is None and padding.ndim == 0
        # `join_padded` returns False if the backend cannot do this batch in one call.
        if is_plain and driver_for(whole).join_padded(whole, items, padding, halves_before, conversion):
            return None
    return write_items(whole, items, scalings, order, padding, halves_before)


def write_items(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], padding: View, halves_before: int
) -> None:
    """Fill the batch `whole` one item at a time. The arguments are those of `write_batch`.

    Along each dim in turn, the padding before and after the item is filled and then cut off the slot. What is left of
    the slot has the item's shape.
    """
    driver = driver_for(whole)
    given = stacked(whole, items, True)
    for place in range(len(items)):
        item = given.item(place)
        slot = whole.selected(0, place)
        factors, nan = scalings[item.dtype]
        fills = padding if padding.ndim else padding.spread(slot, 0)
        for dim in order:
            spare = slot.extent(dim) - item.extent(dim)
            if spare:
                before = spare * halves_before // 2
                fill_slab(slot, dim, 0, before, fills)
                fill_slab(slot, dim, before + item.extent(dim), spare - before, fills)
                slot = slot.sliced(dim, before, item.extent(dim))
                fills = fills.sliced(dim, before, item.extent(dim))
                if factors is not None:
                    factors = [factor.sliced(dim, before, item.extent(dim)) for factor in factors]
        if item.count():
            driver.move(slot, item, rounding_conversion(item.dtype, slot.dtype, factors, nan))


def fill_slab(slot: View, dim: int, start: int, count: int, fills: View) -> None:
    """Copy `count` indices along `dim`, from `start` on, from `fills` to `slot`. The two have one shape."""
    if count:
        driver_for(slot).move(slot.sliced(dim, start, count), fills.sliced(dim, start, count), None)
