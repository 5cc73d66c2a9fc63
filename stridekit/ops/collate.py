"""`collate`, which pads, stacks and converts the items of a batch. `samples.py` walks those that have fields."""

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
from stridekit.ops.joins import joined_destination, joined_dtype, listed, operands, viewed
from stridekit.ops.layouts import Layout, letters, parse
from stridekit.ops.patterns import filler
from stridekit.ops.reorder import (
    checked_factors,
    checked_nan,
    is_wide,
    placed_factors,
    refuse_nan,
    reorder,
    rounding,
    target_dtype,
)

ALIGNMENTS = ("start", "center", "end")  # With so many halves of the padding before the item.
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
    """A batch: the items stacked along a new first dim, each padded to the largest extents and converted.

    A sample may also be a tuple, a named tuple, a dict or a list that holds arrays, nested to any depth. The batch then
    has the structure that PyTorch's ``default_collate`` gives: each field of arrays is collated, numbers become a
    vector, and strings a list. A list of plain numbers is one array.

    Parameters
    ----------
    src, dst
        The tags of one item, as it is given and as it is in the batch. `src` has no blocks. Items must agree along
        ``c``, unless `size` names it.
    fields
        Keywords for single fields, by key or position: ``{"labels": {"fill": -100}}``. A field that has fields takes
        `fields` in turn. `fill`, `align` and `multiple` outside it hold for every field of arrays, and any other
        keyword there is refused.
    size
        Extents to pad to in place of the largest, by letter or by dim of an item: ``{0: 512}``, ``{"h": 640}``.
    multiple
        Pads dims further, up to a multiple: ``{0: 8}``.
    truncate
        Cuts an item that is larger than `size`, and keeps the side that `align` names.
    lengths
        Returns ``(batch, lengths)``. The second has each item's extent along its first dim, after any cut, as int64.
    fill
        What the padding holds: one value, or one for each index of `dim`. It is a value of the result, and is
        not scaled.
    align
        Where an item lies in its padding: at the ``"start"``, the ``"end"`` or the ``"center"``, with the odd cell
        after it.
    dtype, scale, shift, nan
        As for `reorder`. A vector runs along `dim`, a letter or a dim of an item, and has its extent in the batch.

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
    if not is_listed or fields is not None or not (are_plain(arrays) or are_arrays(arrays, dtype, out)):
        keywords: Any = {"src": src, "dst": dst, "fields": fields, "fill": fill, "align": align, "out": out}
        keywords |= {"size": size, "multiple": multiple, "truncate": truncate, "lengths": lengths}
        keywords |= {"dtype": dtype, "scale": scale, "shift": shift, "dim": dim, "nan": nan}
        return collate_samples(arrays, keywords, collate) if is_listed else collate(listed(arrays), **keywords)
    maker = None
    if out is not None and type(out) is BatchMaker:
        maker = out
        out = None

    scales = scale is not None or shift is not None
    items = operands(arrays, dtype, None if scales else "round", out, nan)
    first = viewed(items[0])
    names, order, blocked = item_layout(src, dst, first.shape)
    extents = padded_extents(items, size, multiple, is_on(truncate, "truncate"), names)
    lead = ALIGNMENTS.index(choice(align, "align", ALIGNMENTS))
    along = -1 if dim is None else item_dim(dim, names, first.ndim, "dim")
    channels = None if along < 0 else extents[along]

    shared = shared_dtype(items)
    if shared is None or shared is not first.dtype:  # The views of strings of length 0 have length 1.
        items = typed_items(arrays, items)
        shared = shared_dtype(items)
    if truncate:
        limits = extents_by_dim(size, "size", names, first.ndim)
        items = [cut_item(item, limits, lead) for item in items]
    item_lengths = first_extents(items) if is_on(lengths, "lengths") else None

    kinds = [shared] if shared is not None else distinct_dtypes(items)
    if maker is not None and dtype is None:
        kind = target_dtype(maker.promote(kinds), None, None, scales)
    elif shared is not None or (dtype is None and out is None):
        kind = target_dtype(joined_dtype(kinds, None, None) if shared is None else shared, dtype, out, scales)
    else:
        kind = joined_dtype([target_dtype(each, dtype, out, scales) for each in kinds], dtype, out)
    padding = on_backend_of(view_of(fill_values(fill, first.retyped(kind), channels)), first, "fill")

    like = first.restrided((len(items), *[extents[each] for each in order]), None)
    if maker is not None:
        out = maker.allocate(batch_shape(like.dense(kind, None), blocked), kind)
    target = joined_destination(like, kind, None if blocked else out, items, shared is not None and first.has_numbers())
    scalings, nans = {}, {}
    for each in kinds:
        nans[each] = checked_nan(nan, each, kind)
        refuse_nan(nans[each], target)
        factors = checked_factors(scale, shift, "dim", dim, channels, each, kind)
        if factors is not None and (is_wide(target) or is_wide(first.retyped(each))):
            for item in [item for item in items if item.dtype == each]:
                refuse_inexact(viewed(item), lambda values: [values], kind, *factors)
        target, scalings[each] = placed_factors(factors, target, out)
    whole = target.permuted((0, *[1 + order.index(each) for each in range(first.ndim)]))
    if whole.count() and whole.backend.holds_data:
        for each in kinds:
            scalings[each] = vector_views(scalings[each], whole.selected(0, 0), along), nans[each]
        if padding.ndim:
            padding = padding.spread(whole.selected(0, 0), along)
        write_batch(whole, items, scalings, order, padding, lead)
    batch = reorder(target.array, *blocked, dtype=kind, out=out) if blocked else deliver(target, out)
    return batch if item_lengths is None else (batch, item_lengths)


def are_plain(arrays: Any) -> bool:
    """Whether a glance shows that no item has fields. The dispatch has made views of tensors."""
    for item in arrays:
        if type(item) is not _ndarray and type(item) is not View and not is_plain_list(item):
            return False
    return True


def is_on(flag: Any, name: str) -> bool:
    if flag is False or flag is None:
        return False
    if not isinstance(flag, (int, np.bool_)) or flag not in (0, 1):
        raise TypeError(f"{name} is {reprlib.repr(flag)}, but it must be True or False")
    return bool(flag)


def item_layout(src: Any, dst: Any, shape: tuple[int, ...]) -> tuple[tuple[str, ...], tuple[int, ...], tuple[str, ...]]:
    """The letters of an item, their order in the batch, and the two tags that then put the batch in blocks, if any."""
    if src is None and dst is None:
        return (), tuple(range(len(shape))), ()
    before, after = parse(src, "src"), parse(src if dst is None else dst, "dst")
    names, order = letters(before), letters(after)
    if len(names) != len(before):
        raise ValueError(f"src is {src!r}, but its blocks hide an item's extents; reorder the items out of them first")
    if set(names) != set(order):
        raise ValueError(f"src is {src!r} and dst is {dst!r}, but the two tags must use the same letters")
    if len(names) != len(shape):
        raise ValueError(f"arrays[0] has shape {shape}, but src {src!r} needs {len(names)} dims")
    blocked: tuple[str, ...] = ()
    if len(order) != len(after):
        batch = max(set(string.ascii_lowercase) - set(names), default="a")
        blocked = batch + "".join(order), batch + dst
    return tuple(names), tuple([names.index(letter) for letter in order]), blocked


def item_dim(key: Any, names: tuple[str, ...], ndim: int, name: str) -> int:
    if not isinstance(key, str):
        return checked_dim(key, ndim, name)
    if key.lower() not in names:
        raise ValueError(
            f"{name} is {key!r}, but it must be a dim of an item, or one of the letters {list(names)} of src"
        )
    return names.index(key.lower())


def batch_shape(plain: View, blocked: tuple[str, ...]) -> tuple[int, ...]:
    """The shape of the result, from that of the batch before it is put in any blocks."""
    if not blocked:
        return plain.shape
    return Layout(blocked[1], **dict(zip(blocked[0], plain.shape, strict=True))).shape


def padded_extents(items: list[Any], size: Any, multiple: Any, truncate: bool, names: tuple[str, ...]) -> list[int]:
    """The extents of an item's slot in the batch, in the item's order of dims."""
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
        extents[dim] += -extents[dim] % step
    return extents


def extents_by_dim(given: Any, name: str, names: tuple[str, ...], ndim: int) -> dict[int, int]:
    """`size` or `multiple`, with the number of a dim for each key."""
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
    """Padding the channels of a grey image would turn it red."""
    channels = items[0].shape[dim]
    for place, item in enumerate(items):
        if item.shape[dim] != channels:
            raise ValueError(
                f"arrays[{place}] has shape {item.shape}, but arrays[0] has {items[0].shape}; they must have the same "
                "channels, unless size names 'c' to pad them"
            )


def kept_start(excess: int, lead: int) -> int:
    """Where the part that `truncate` keeps begins, along a dim that is too long by `excess`."""
    return excess * lead // 2


def cut_item(item: Any, limits: dict[int, int], lead: int) -> Any:
    view = viewed(item)
    for dim, limit in limits.items():
        excess = view.extent(dim) - limit
        if excess > 0:
            view = view.sliced(dim, kept_start(excess, lead), limit)
    return view


def first_extents(items: list[Any]) -> np.ndarray:
    if items[0].ndim == 0:
        raise ValueError("arrays[0] is 0-d, so it has no length for lengths=True to give")
    return np.array([item.shape[0] for item in items], np.int64)


def fill_values(fill: Any, like: View, extent: int | None) -> np.ndarray:
    """`fill` in the dtype of `like`: 0-d, or a vector for the `extent` indices of `dim`, if that is given."""
    if type(fill) is int or not is_vector(fill, like.dtype):
        return filler(fill, like, "fill")
    if extent is None:
        if like.dtype.kind in "OV":  # A sequence may be one value of these.
            return filler(fill, like, "fill")
        raise TypeError(f"fill is {reprlib.repr(fill)}, but it must be a scalar unless dim says what it runs along")
    if len(fill) not in (1, extent):
        raise ValueError(f"fill has {len(fill)} values, but it must be a scalar or a vector of {extent} for dim")
    cells = np.zeros(len(fill), like.dtype)
    for place, value in enumerate(fill):
        cells[place : place + 1] = filler(value, like, f"fill[{place}]")
    return cells.reshape(()) if len(fill) == 1 else cells


def is_vector(fill: Any, dtype: np.dtype) -> bool:
    if isinstance(fill, tuple):
        return dtype.names is None  # For records, a tuple is one value.
    return isinstance(fill, (list, range)) or (isinstance(fill, _ndarray) and fill.ndim > 0)


def typed_items(arrays: Any, items: list[Any]) -> list[View]:
    """An empty list has no dtype of its own, whatever NumPy says, so it gets that of another item."""
    views = [viewed(item) for item in items]
    is_typed = [view.count() > 0 or hasattr(given, "dtype") for given, view in zip(arrays, views, strict=True)]
    dtype = views[is_typed.index(True) if True in is_typed else 0].dtype
    return [view if typed else view.retyped(dtype) for view, typed in zip(views, is_typed, strict=True)]


def vector_views(factors: Any, slot: View, dim: int) -> Any:
    """A scale and a shift in the shape of `slot`, along whose `dim` they run."""
    if factors is None:
        return None
    return [(factor.permuted(()) if factor.count() == 1 else factor).spread(slot, dim) for factor in factors]


def write_batch(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], padding: View, lead: int
) -> None:
    """`whole` has its dims in the items' order, and `scalings` the factors and the `nan` for each of their dtypes.

    `padding` is 0-d, or has the shape of a slot.
    """
    first = viewed(items[0])
    if len(scalings) == 1:
        factors, nan = scalings[first.dtype]
        conversion = rounding(first.dtype, whole.dtype, factors, nan)
        if first.has_shape_of(whole.selected(0, 0)) and joined_extent(items, -1) >= 0:
            return driver_for(whole).copy(parts(whole, 0, items, True), conversion)
        is_plain = factors is None and padding.ndim == 0
        if is_plain and driver_for(whole).join_padded(whole, items, padding, lead, conversion):
            return None
    return write_items(whole, items, scalings, order, padding, lead)


def write_items(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], padding: View, lead: int
) -> None:
    driver, given = driver_for(whole), stacked(whole, items, True)
    for place in range(len(items)):
        item, slot = given.item(place), whole.selected(0, place)
        factors, nan = scalings[item.dtype]
        fills = padding if padding.ndim else padding.spread(slot, 0)
        for dim in order:
            spare = slot.extent(dim) - item.extent(dim)
            if spare:
                before = spare * lead // 2
                fill_slab(slot, dim, 0, before, fills)
                fill_slab(slot, dim, before + item.extent(dim), spare - before, fills)
                slot = slot.sliced(dim, before, item.extent(dim))
                fills = fills.sliced(dim, before, item.extent(dim))
                if factors is not None:
                    factors = [factor.sliced(dim, before, item.extent(dim)) for factor in factors]
        if item.count():
            driver.move(slot, item, rounding(item.dtype, slot.dtype, factors, nan))


def fill_slab(slot: View, dim: int, start: int, count: int, fills: View) -> None:
    if count:
        driver_for(slot).move(slot.sliced(dim, start, count), fills.sliced(dim, start, count), None)
