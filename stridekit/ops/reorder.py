"""Changes of layout between tags, with a conversion and a scale in the same pass."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._dtypes import integer_range, is_float, is_number, part_dtype, scaling_dtype
from stridekit._engine.control import KeptPlans
from stridekit._errors import raise_if_foreign
from stridekit._faults import end_watch, report, start_watch
from stridekit._primitives import Conversion, parts
from stridekit._view import View
from stridekit.backends.limits import factor_limits
from stridekit.backends.table import foreign_backend, host_backend, view_of
from stridekit.ops._support.arguments import Array, checked_dtype, integer, result_dtype
from stridekit.ops._support.boxes import Plan, Walk, cached_plan
from stridekit.ops._support.dispatch import ERRORS, op, renamed
from stridekit.ops._support.loans import Loans, holds_tensors
from stridekit.ops._support.precision import refuse_inexact
from stridekit.ops._support.results import backend_for, deliver, destination, driver_for, on_backend_of, safe_target
from stridekit.ops._support.scales import checked_factor
from stridekit.ops._support.sources import asked_dtype, scaled_source, source_view, unread
from stridekit.ops._support.transfers import run_with_transfer
from stridekit.ops.casts import to_copy
from stridekit.ops.layouts import Layout, checked_tag, named_sizes, parse, true_sizes

_ROUND = Conversion("round")


@op("x", "out", place="backend")
def reorder(
    x: ArrayLike,
    src: str,
    dst: str,
    *,
    sizes: Mapping[str, int] | None = None,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    dim: str | None = None,
    nan: int | None = None,
    backend: str | None = None,
    out: Array = None,
) -> Array:
    """`x`, which has the layout of the tag `src`, in that of `dst`. See `Layout` for tags.

    Parameters
    ----------
    sizes
        The true extent of each letter that `src` blocks, such as ``{"c": 3}``.
    dtype
        The result's. On their way to an integer, values round half to even and saturate, and NaN becomes `nan` or 0.
        A value too large for a float becomes infinity, or the largest value if the dtype has no infinity.
    scale, shift
        Each value becomes ``x * scale + shift``. Each is a scalar, or a vector along the letter `dim`.
    nan
        The integer that NaN becomes. It is not scaled, and NaN is then not reported as invalid.
    backend
        Where the result goes.

    Examples
    --------
    >>> frame = np.full((2, 2, 3), 255, "uint8")
    >>> sk.reorder(frame, "hwc", "chw", dtype="float32", scale=2 / 255, shift=[0, -1, -2], dim="c")[:, 0, 0]
    array([2., 1., 0.], dtype=float32)
    >>> sk.reorder([[1, 2, 3]], "nc", "nC4c")
    array([[[1, 2, 3, 0]]])
    """
    if scale is None and shift is None:
        source = source_view(unread(x, backend, out), "x", dtype, out, "round", nan)
    else:
        source = view_of(scaled_source(unread(x, backend, out), "x", asked_dtype(dtype, out)))
    src, dst = checked_tag(src, "src"), checked_tag(dst, "dst")
    given = () if sizes is None else tuple(named_sizes(sizes, parse(src, "src"), "sizes").items())
    extents = true_sizes(src, dst, source.shape, given)
    kind = target_dtype(source.dtype, dtype, out, scale is not None or shift is not None)
    letter, factors = lettered_factors(scale, shift, dim, extents, source.dtype, kind)
    plan = cached_plan(src, dst, extents, letter, factors is None and kind == source.dtype)
    nan = checked_nan(nan, source.dtype, kind)
    if backend is None and out is None:
        return run(plan, factors, nan, source, kind, None, None)
    return run_with_transfer(functools.partial(run, plan, factors, nan), source, kind, out, None, backend)


class Reorder:
    """A `reorder` between two `Layout`s, checked once and then called as ``plan(x, out=None)``.

    `x` and `out` may be on different backends. A plan can be pickled and shared between threads.

    Examples
    --------
    >>> plan = sk.Reorder(sk.Layout("hwc", h=4, w=6, c=3), sk.Layout("chw", h=4, w=6, c=3), "uint8", dtype="float32")
    >>> plan(np.zeros((4, 6, 3), "uint8")).shape
    (3, 4, 6)
    """

    def __init__(
        self,
        src: Layout,
        dst: Layout,
        src_dtype: DTypeLike,
        *,
        dtype: DTypeLike | None = None,
        scale: ArrayLike | None = None,
        shift: ArrayLike | None = None,
        dim: str | None = None,
        nan: int | None = None,
    ) -> None:
        try:
            if not (isinstance(src, Layout) and isinstance(dst, Layout)):
                raise TypeError(f"src is {src!r} and dst is {dst!r}, but both must be a Layout")
            extents = true_sizes(src.tag, dst.tag, src.shape, tuple(src.sizes.items()))
            if src.sizes != dst.sizes:
                raise ValueError(f"src has sizes {src.sizes}, but dst has {dst.sizes}; they must be the same")
            self._src, self._dst, self._src_dtype = src, dst, checked_dtype(src_dtype, "src_dtype")
            self._dtype = target_dtype(self._src_dtype, dtype, None, scale is not None or shift is not None)
            letter, factors = lettered_factors(scale, shift, dim, extents, self._src_dtype, self._dtype)
            nan = checked_nan(nan, self._src_dtype, self._dtype)
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, "Reorder") from None
        # The plan keeps scales of its own, which later changes to the caller's cannot reach.
        owned = [to_copy(factor.array, backend="cpu") for factor in factors or ()]
        self._scaling: dict[str, Any] = dict(zip(("scale", "shift"), owned, strict=False), dim=dim)
        if nan is not None:  # An override need not know of it.
            self._scaling["nan"] = nan
        plain = factors is None and self._dtype == self._src_dtype
        plan = cached_plan(src.tag, dst.tag, extents, letter, plain)
        self._plans = KeptPlans()
        self._run = functools.partial(self._plans.run, run, plan, [view_of(factor) for factor in owned] or None, nan)

    @property
    def src(self) -> Layout:
        return self._src

    @property
    def dst(self) -> Layout:
        return self._dst

    def __call__(self, x: ArrayLike, out: Array = None) -> Array:
        try:
            if type(out) is not np.ndarray and holds_tensors(out, "out"):
                loans = Loans(False)
                return loans.returned(self(x, loans.lend(out, "out", None)))
            owner = (None if type(x) is np.ndarray else foreign_backend(type(x))) or host_backend()
            overridden = "reorder" in owner.overrides
            source: Any = x if overridden and hasattr(x, "shape") else self._view_of(x, out)
            if tuple(source.shape) != self._src.shape:
                raise ValueError(f"x has shape {source.shape}, but {self._src!r} has {self._src.shape}")
            if source.dtype != self._src_dtype and not np.can_cast(source.dtype, self._src_dtype, "equiv"):
                raise TypeError(f"x has dtype {source.dtype}, but the plan is for {self._src_dtype}")
            if not overridden:
                outer = start_watch()
                result = run_with_transfer(self._run, source, self._dtype, out, None, None)
                report(end_watch(outer))
                return result
            tags = self._src.tag, self._dst.tag
            return reorder(x, *tags, sizes=self._src.sizes, dtype=self._dtype, out=out, **self._scaling)
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, "Reorder") from None

    def _view_of(self, x: Any, out: Any) -> View:
        return view_of(scaled_source(unread(x, None, out), "x", self._dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Reorder, self._src, self._dst, self._src_dtype, dtype=self._dtype, **self._scaling), ()

    def __repr__(self) -> str:
        return f"<Reorder of {self._src_dtype} {self._src!r} to {self._dtype} {self._dst!r}>"


def target_dtype(source: np.dtype, dtype: Any, out: Any, scales: bool) -> np.dtype:
    target = result_dtype(dtype, out, source)
    if scales:
        for name, kind in (("x has dtype", source), ("dtype is", target)):
            if not is_number(kind):
                raise TypeError(f"{name} {kind}, but scale and shift need numbers")
        if dtype is None and out is None and (integer_range(source) or source.kind == "b"):
            raise TypeError(f"x has dtype {source}, so scale and shift need dtype or out, such as dtype='float32'")
    return target


def lettered_factors(
    scale: Any, shift: Any, dim: Any, extents: tuple[tuple[str, int], ...], source: np.dtype, target: np.dtype
) -> tuple[str | None, list[View] | None]:
    """The letter that scale and shift run along, and the two in the working dtype."""
    if scale is None and shift is None and dim is None:
        return None, None
    sizes = dict(extents)
    if dim is not None and not isinstance(dim, str):
        raise TypeError(f"dim is {dim!r}, but it must be one of the letters {list(sizes)}")
    letter = None if dim is None else dim.lower()
    if letter is not None and letter not in sizes:
        raise ValueError(f"dim is {dim!r}, but it must be one of the letters {list(sizes)}")
    factors = checked_factors(scale, shift, "dim", letter, sizes.get(letter or ""), source, target)
    return None if factors is None else letter, factors


def checked_factors(
    scale: Any, shift: Any, keyword: str, along: Any, extent: int | None, source: np.dtype, target: np.dtype
) -> list[View] | None:
    """Scale and shift in the working dtype. The argument `keyword` has named the dim `along`, of that `extent`."""
    if scale is None and shift is None:
        return None
    factors, working = [], scaling_dtype(source, target)
    scale, shift = 1.0 if scale is None else scale, -0.0 if shift is None else shift  # Adding +0 would turn -0 into +0.
    scale_limits, shift_limits = factor_limits(working, None)
    for value, limits in ((scale, scale_limits), (shift, shift_limits)):
        factor = checked_factor(value, limits, working)
        if factor.shape not in ((), (1,), (extent,)):
            fits = (
                f"unless {keyword} says what it runs along"
                if along is None
                else f"or a vector of {extent} for {along!r}"
            )
            raise ValueError(f"{limits.name} has shape {factor.shape}, but it must be a scalar {fits}")
        factors.append(factor)
    return factors


def checked_nan(nan: Any, source: np.dtype, target: np.dtype) -> int | None:
    """`None` also where the source has no NaN."""
    if nan is None:
        return None
    nan, limits = integer(nan, "nan"), integer_range(target)
    if limits is None:
        raise TypeError(f"nan is {nan}, but it is only for a result of integers, not of {target}")
    if not limits[0] <= nan <= limits[1]:
        raise ValueError(f"nan is {nan}, but in {target} it must be from {limits[0]} to {limits[1]}")
    return nan if is_float(source) or part_dtype(source) is not None else None


def refuse_nan(nan: int | None, target: View) -> None:
    if nan is not None and not backend_for(target).takes_nan:
        raise NotImplementedError(f"backend {backend_for(target).name!r} takes no nan=; convert on the CPU")


def placed_factors(factors: Any, target: View, out: Any) -> tuple[View, Any]:
    """The target, or a stand-in if it overlaps them; and scale and shift as vectors on its backend."""
    if factors is None:
        return target, None
    factors = [as_vector(factors[0], target, "scale"), as_vector(factors[1], target, "shift")]
    for factor in factors:
        target = safe_target(target, factor) if out is not None and target.array is out else target
    return target, factors


def rounding(source: np.dtype, target: np.dtype, factors: Any, nan: int | None) -> Conversion | None:
    """`factors` are in the shape of the data."""
    if factors is not None:
        return Conversion("round", factors[0], factors[1], nan)
    if nan is not None:
        return Conversion("round", None, None, nan)
    return None if source is target or source == target else _ROUND


def run(plan: Plan, factors: Any, nan: int | None, source: View, dtype: np.dtype, out: Any, order: None) -> Any:
    refuse_nan(nan, source)
    if plan.first is not None:
        unblocked = run(plan.first, None, None, source, source.dtype, None, None)
        source = view_of(unblocked).placed(source.backend, source.device)
    shape, boxes = plan.shape, plan.boxes
    target = destination(source.restrided(shape, None), dtype, out, source)
    if factors is not None and (is_wide(source) or is_wide(target)):
        refuse_inexact(source, functools.partial(data_boxes, plan), dtype, *factors)
    target, factors = placed_factors(factors, target, out)
    zeros: Any = on_backend_of(view_of(np.zeros(plan.zeros, dtype)), source, "padding") if plan.zeros else None
    for box in boxes:
        into = walked(target, box.shape, box.target)
        if box.source is None:
            driver_for(source).move(into, zeros.restrided(box.shape, None), None)
        elif box.padding:
            last, data = into.ndim - 1, walked(source, box.shape, box.source)
            pieces = [data, zeros.spread(into, last).sliced(last, 0, box.padding)]
            whole = into.sliced(last, 0, into.extent(last) + box.padding)
            driver_for(source).copy(parts(whole, last, pieces, True), rounding(source.dtype, dtype, None, nan))
        else:
            spread = factors and [walked(factor, box.shape, box.scale) for factor in factors]
            conversion = rounding(source.dtype, dtype, spread, nan)
            driver_for(source).move(into, walked(source, box.shape, box.source), conversion)
    return deliver(target, out)


def is_wide(view: View) -> bool:
    """Whether it has integers that float64 may not hold."""
    return view.itemsize == 8 and view.has_integers()


def data_boxes(plan: Plan, source: View) -> list[View]:
    return [walked(source, box.shape, box.source) for box in plan.boxes if box.source is not None]


def as_vector(factor: View, source: View, name: str) -> View:
    """With a stride of 0 if it has one value."""
    if backend_for(factor).on_host and backend_for(source).on_host:
        factor = factor.placed(source.backend, 0)
    factor = on_backend_of(factor, source, name)
    return factor.restrided((1,), None) if factor.count() == 1 else factor


def walked(view: View, shape: tuple[int, ...], walk: Walk) -> View:
    return view.restrided(shape, [distance(view, terms) for terms in walk.steps], distance(view, walk.start))


def distance(view: View, terms: tuple[tuple[int, int], ...]) -> int:
    total = 0
    for dim, amount in terms:
        total += view.stride(dim) * amount
    return total
