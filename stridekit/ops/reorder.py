"""`reorder` and `Reorder`, which change an array's layout and convert and scale its values in the same pass.

`_support/boxes.py` plans a change of layout as boxes, each of which is evenly strided in both layouts. This file checks
the arguments and copies each box. The scale and the shift together are called the *factors*.
"""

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
from stridekit.backends import registry
from stridekit.backends.limits import factor_limits
from stridekit.backends.table import foreign_backend, host_backend, view_of
from stridekit.ops._support.arguments import Array, checked_dtype, integer, result_dtype
from stridekit.ops._support.boxes import BoxPlacement, LayoutPlan, cached_plan
from stridekit.ops._support.dispatch import ERRORS, op, renamed
from stridekit.ops._support.loans import Loans, holds_tensors
from stridekit.ops._support.precision import refuse_inexact
from stridekit.ops._support.results import backend_for, deliver, destination, driver_for, on_backend_of, safe_target
from stridekit.ops._support.scales import checked_factor
from stridekit.ops._support.sources import asked_dtype, outline_if_dataless, scaled_source, source_view
from stridekit.ops._support.transfers import run_with_transfer
from stridekit.ops.casts import to_copy
from stridekit.ops.layouts import Layout, blocked_digits, checked_tag, named_sizes, parse, true_sizes

_ROUND = Conversion("round")
_CPU = registry.CPU  # Compiled code reads this C variable faster than a module's attribute.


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
    """Return a copy of `x`, which has the layout of the tag `src`, in the layout of the tag `dst`.

    See `Layout` for tags. The values can be converted and scaled in the same pass.

    Parameters
    ----------
    sizes
        The true extent of each letter that has blocks in `src`, such as ``{"c": 3}``.
    dtype
        The dtype of the result. On their way to an integer, values round half to even and saturate, and NaN becomes
        `nan` or 0. A value too large for a float becomes infinity, or the largest value if the dtype has no infinity.
    scale, shift
        Each value becomes ``x * scale + shift``. Each is a scalar, or a vector along the letter `dim`.
    nan
        The integer that NaN becomes. It is not scaled, and NaN is then not reported as invalid.
    backend
        The backend on which the result is made.

    Examples
    --------
    >>> frame = np.full((2, 2, 3), 255, "uint8")
    >>> sk.reorder(frame, "hwc", "chw", dtype="float32", scale=2 / 255, shift=[0, -1, -2], dim="c")[:, 0, 0]
    array([2., 1., 0.], dtype=float32)
    >>> sk.reorder([[1, 2, 3]], "nc", "nC4c")
    array([[[1, 2, 3, 0]]])
    """
    if scale is None and shift is None:
        source = source_view(outline_if_dataless(x, backend, out), "x", dtype, out, "round", nan)
    else:
        source = view_of(scaled_source(outline_if_dataless(x, backend, out), "x", asked_dtype(dtype, out)))
    is_plain = sizes is None and scale is None and shift is None and dim is None and nan is None and backend is None
    if is_plain and (result := blocked_copy(source, src, dst, dtype, out)) is not None:
        return result
    src = checked_tag(src, "src")
    dst = checked_tag(dst, "dst")
    given = () if sizes is None else tuple(named_sizes(sizes, parse(src, "src"), "sizes").items())
    extents = true_sizes(src, dst, source.shape, given)
    kind = target_dtype(source.dtype, dtype, out, scale is not None or shift is not None)
    letter, factors = lettered_factors(scale, shift, dim, extents, source.dtype, kind)
    plan = cached_plan(src, dst, extents, letter, factors is None and kind == source.dtype)
    nan = checked_nan(nan, source.dtype, kind)
    if backend is None and out is None:
        return run_boxes(plan, factors, nan, source, kind, None, None)
    return run_with_transfer(functools.partial(run_boxes, plan, factors, nan), source, kind, out, None, backend)


class Reorder:
    """A `reorder` between two `Layout`s, checked once and then called as ``plan(x, out=None)``.

    `src_dtype` is the dtype that `x` will have, and the keywords are those of `reorder`.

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
            self._src = src
            self._dst = dst
            self._src_dtype = checked_dtype(src_dtype, "src_dtype")
            self._dtype = target_dtype(self._src_dtype, dtype, None, scale is not None or shift is not None)
            letter, factors = lettered_factors(scale, shift, dim, extents, self._src_dtype, self._dtype)
            nan = checked_nan(nan, self._src_dtype, self._dtype)
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, "Reorder") from None
        # The plan keeps scales of its own, which later changes to the caller's cannot reach.
        factor_copies = [to_copy(factor.array, backend="cpu") for factor in factors or ()]
        self._scaling: dict[str, Any] = dict(zip(("scale", "shift"), factor_copies, strict=False), dim=dim)
        if nan is not None:  # A backend's own `reorder` need not accept `nan`, so it is passed only if it is set.
            self._scaling["nan"] = nan
        plain = factors is None and self._dtype == self._src_dtype
        plan = cached_plan(src.tag, dst.tag, extents, letter, plain)
        self._is_plain = factors is None and nan is None
        self._plans = KeptPlans()
        factor_views = [view_of(factor) for factor in factor_copies] or None
        self._run = functools.partial(self._plans.run, run_boxes, plan, factor_views, nan)

    @property
    def src(self) -> Layout:
        """The layout of `x`."""
        return self._src

    @property
    def dst(self) -> Layout:
        """The layout of the result."""
        return self._dst

    def __call__(self, x: ArrayLike, out: Array = None) -> Array:
        """Return `x` reordered, in `out` if that is given."""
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
                # This call does not pass through `@op`, so it reports floating-point faults itself.
                outer = start_watch()
                result = None
                if self._is_plain:
                    result = blocked_copy(source, self._src.tag, self._dst.tag, self._dtype, out)
                if result is None:
                    result = run_with_transfer(self._run, source, self._dtype, out, None, None)
                report(end_watch(outer))
                return result
            tags = self._src.tag, self._dst.tag
            return reorder(x, *tags, sizes=self._src.sizes, dtype=self._dtype, out=out, **self._scaling)
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, "Reorder") from None

    def _view_of(self, x: Any, out: Any) -> View:
        return view_of(scaled_source(outline_if_dataless(x, None, out), "x", self._dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Reorder, self._src, self._dst, self._src_dtype, dtype=self._dtype, **self._scaling), ()

    def __repr__(self) -> str:
        return f"<Reorder of {self._src_dtype} {self._src!r} to {self._dtype} {self._dst!r}>"


def target_dtype(source: np.dtype, dtype: Any, out: Any, is_scaled: bool) -> np.dtype:
    """Return the dtype of the result, after checking that a scale or a shift can be applied, if there is one."""
    target = result_dtype(dtype, out, source)
    if is_scaled:
        for name, kind in (("x has dtype", source), ("dtype is", target)):
            if not is_number(kind):
                raise TypeError(f"{name} {kind}, but scale and shift need numbers")
        if dtype is None and out is None and (integer_range(source) or source.kind == "b"):
            raise TypeError(f"x has dtype {source}, so scale and shift need dtype or out, such as dtype='float32'")
    return target


def lettered_factors(
    scale: Any, shift: Any, dim: Any, extents: tuple[tuple[str, int], ...], source: np.dtype, target: np.dtype
) -> tuple[str | None, list[View] | None]:
    """Return the letter along which the factors vary, and the factors as `checked_factors` gives them.

    Both are `None` if there is no scale and no shift.
    """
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
    """Return the scale and the shift in the dtype in which they are applied, or `None` if neither is given.

    Each must be a scalar, or a vector of `extent` values. For errors, `keyword` is the name of the op's argument that
    chooses the vector's dim, and `along` is its value.
    """
    if scale is None and shift is None:
        return None
    factors = []
    working = scaling_dtype(source, target)
    if scale is None:
        scale = 1.0
    if shift is None:
        shift = -0.0  # Adding +0 would turn -0 into +0.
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
    """Return the integer that NaN is to become, or `None` if none is given or the source cannot hold NaN."""
    if nan is None:
        return None
    nan = integer(nan, "nan")
    limits = integer_range(target)
    if limits is None:
        raise TypeError(f"nan is {nan}, but it is only for a result of integers, not of {target}")
    if not limits[0] <= nan <= limits[1]:
        raise ValueError(f"nan is {nan}, but in {target} it must be from {limits[0]} to {limits[1]}")
    return nan if is_float(source) or part_dtype(source) is not None else None


def refuse_nan(nan: int | None, target: View) -> None:
    """Raise if `nan` is given and the backend of `target` cannot replace NaN."""
    if nan is not None and not backend_for(target).takes_nan:
        raise NotImplementedError(f"backend {backend_for(target).name!r} takes no nan=; convert on the CPU")


def placed_factors(factors: Any, target: View, out: Any) -> tuple[View, Any]:
    """Return the view to write to, and the factors as vectors on its backend.

    The view is `target`, or a new array in its place if `target` is the caller's `out` and overlaps a factor.
    """
    if factors is None:
        return target, None
    factors = [as_vector(factors[0], target, "scale"), as_vector(factors[1], target, "shift")]
    for factor in factors:
        if out is not None and target.array is out:
            target = safe_target(target, factor)
    return target, factors


def rounding_conversion(source: np.dtype, target: np.dtype, factors: Any, nan: int | None) -> Conversion | None:
    """Return the conversion that scales and rounds from `source` to `target`, or `None` for a plain copy.

    The `factors` must already have the shape of the data.
    """
    if factors is not None:
        return Conversion("round", factors[0], factors[1], nan)
    if nan is not None:
        return Conversion("round", None, None, nan)
    return None if source is target or source == target else _ROUND


def blocked_copy(source: View, src: Any, dst: Any, dtype: Any, out: Any) -> Any:
    """Copy an array without blocks into blocks in one pass on the CPU, with no plan of boxes, and return the result.

    Return `None`, having written nothing, to leave the call to the boxes and to the checks that come before them.
    """
    if source.backend is not _CPU or type(src) is not str or type(dst) is not str:
        return None
    if out is not None and foreign_backend(type(out)) is not None:
        return None
    described = blocked_digits(src, dst)
    if described is None or described[0] != source.ndim:
        return None
    _, digits, blocks = described
    kind = result_dtype(dtype, out, source.dtype)
    conversion = rounding_conversion(source.dtype, kind, None, None)
    if conversion is not None and (lacks_zero(source.dtype) or lacks_zero(kind)):
        return None
    shape = []
    for dim, weight in digits[: source.ndim]:
        shape.append(-(-source.extent(dim) // weight))
    shape.extend(blocks)
    target = destination(source.restrided(shape, None), kind, out, source)
    return deliver(target, out) if driver_for(source).copy_into_blocks(target, source, digits, conversion) else None


def lacks_zero(dtype: np.dtype) -> bool:
    """Return whether `dtype` holds only powers of two, so that the bits of its padding do not stand for zero."""
    return dtype.type.__name__ == "float8_e8m0fnu"


def run_boxes(
    plan: LayoutPlan, factors: Any, nan: int | None, source: View, dtype: np.dtype, out: Any, order: None
) -> Any:
    """Copy each box of `plan` from `source`, and return the result.

    `order` is not used. It is there because `run_with_transfer` passes one.
    """
    refuse_nan(nan, source)
    if plan.first is not None:  # The blocks of the two layouts fit badly, so the source leaves its blocks first.
        unblocked = run_boxes(plan.first, None, None, source, source.dtype, None, None)
        source = view_of(unblocked).placed(source.backend, source.device)
    shape = plan.shape
    boxes = plan.boxes
    target = destination(source.restrided(shape, None), dtype, out, source)
    if factors is not None and (has_wide_integers(source) or has_wide_integers(target)):
        refuse_inexact(source, functools.partial(data_boxes, plan), dtype, *factors)
    target, factors = placed_factors(factors, target, out)
    zeros: Any = on_backend_of(view_of(np.zeros(plan.zeros, dtype)), source, "padding") if plan.zeros else None
    for box in boxes:
        into = box_view(target, box.shape, box.target)
        if box.source is None:  # The box is all padding.
            driver_for(source).move(into, zeros.restrided(box.shape, None), None)
        elif box.padding:  # Padding follows each row of the box, so a join writes both in one pass.
            last = into.ndim - 1
            data = box_view(source, box.shape, box.source)
            pieces = [data, zeros.spread(into, last).sliced(last, 0, box.padding)]
            whole = into.sliced(last, 0, into.extent(last) + box.padding)
            driver_for(source).copy(
                parts(whole, last, pieces, True), rounding_conversion(source.dtype, dtype, None, nan)
            )
        else:
            spread = factors and [box_view(factor, box.shape, box.scale) for factor in factors]
            conversion = rounding_conversion(source.dtype, dtype, spread, nan)
            driver_for(source).move(into, box_view(source, box.shape, box.source), conversion)
    return deliver(target, out)


def has_wide_integers(view: View) -> bool:
    """Return whether `view` has 64-bit integers, which float64 may not hold exactly."""
    return view.itemsize == 8 and view.has_integers()


def data_boxes(plan: LayoutPlan, source: View) -> list[View]:
    """Return a view of `source` for each box of `plan` that holds data, and not only padding."""
    return [box_view(source, box.shape, box.source) for box in plan.boxes if box.source is not None]


def as_vector(factor: View, source: View, name: str) -> View:
    """Return `factor` as a vector on the backend of `source`. If it has one value, its stride is 0."""
    if backend_for(factor).on_host and backend_for(source).on_host:
        factor = factor.placed(source.backend, 0)
    factor = on_backend_of(factor, source, name)
    return factor.restrided((1,), None) if factor.count() == 1 else factor


def box_view(view: View, shape: tuple[int, ...], walk: BoxPlacement) -> View:
    """Return the box of the given `shape` that `walk` describes in `view`."""
    return view.restrided(shape, [byte_distance(view, terms) for terms in walk.steps], byte_distance(view, walk.start))


def byte_distance(view: View, terms: tuple[tuple[int, int], ...]) -> int:
    """Return how many bytes it takes to move through `view` by each (dim, amount) in `terms`."""
    total = 0
    for dim, amount in terms:
        total += view.stride(dim) * amount
    return total
