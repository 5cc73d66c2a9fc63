"""Running the cases on a backend, and judging what comes back."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import stridekit as sk
from stridekit.testing.cases import CASES, FEATURES, Case, Data

Send = Callable[[np.ndarray], Any]


def check_backend(backend: str, *, refuses: Collection[str] = (), send: Send | None = None) -> None:
    """Run every case on a backend, and raise an `AssertionError` that lists those that fail.

    Parameters
    ----------
    backend
        This is the backend's name, which may end in a device index.
    refuses
        This lists what the backend may answer with `NotImplementedError`: an op's name; ``"out"``; ``"strides"``,
        for arrays that are not in C order; a dtype's name or ``"byteswapped"``, for a dtype that it cannot hold; or one
        of those after ``"convert:"``, for a dtype that it cannot convert from or to. A result that it does give must be
        right.
    send
        This function puts a NumPy array on the backend. The default is `to_copy`.

    Examples
    --------
    >>> from stridekit.testing import check_backend
    >>> check_backend("meta")
    """
    failures = []
    for case in CASES:
        try:
            check_case(case, backend, refuses=refuses, send=send)
        except AssertionError as failure:
            failures.append(failure)
    if failures:
        listed = "\n".join(map(str, failures))
        raise AssertionError(f"{len(failures)} of {len(CASES)} cases fail on {backend!r}:\n{listed}") from failures[0]


def check_case(case: Case, backend: str, *, refuses: Collection[str] = (), send: Send | None = None) -> None:
    """Run one of `CASES` on a backend, and raise an `AssertionError` if it fails.

    The call is made with arrays in C order and in Fortran order, each with and without an `out`. `refuses` and `send`
    mean what they do in `check_backend`.
    """
    if unknown := sorted(set(refuses) - FEATURES):
        raise ValueError(f"refuses holds {unknown}, but it may hold only {', '.join(sorted(FEATURES))}")
    trial = _Trial(case, backend, send)
    for variant in ((), ("strides",), ("out",), ("out", "strides")):
        if "out" in variant and not case.takes_out:
            continue
        try:
            with sk.use_backend(backend), np.errstate(over="ignore", invalid="ignore"):
                trial.run(with_out="out" in variant, fortran="strides" in variant)
        except Exception as error:
            may_refuse = case.is_optional or set(refuses) & {*case.needs, *variant}
            if not (isinstance(error, NotImplementedError) and may_refuse):
                label = " with ".join((str(case), *variant))
                raise AssertionError(f"{label}: {type(error).__name__}: {error}") from error


class _Trial:
    """One case on one backend."""

    def __init__(self, case: Case, name: str, send: Send | None) -> None:
        self.case = case
        self.backend = sk.get_backend(name)
        self.send = send or (lambda array: sk.to_copy(array, backend=name))

    def run(self, *, with_out: bool, fortran: bool) -> None:
        """Make the call once. Check its result or its error, and that it changed no array that it should not have."""
        case = self.case
        sent: list[tuple[Any, np.ndarray]] = []
        arguments = [self.with_data_sent(value, fortran, sent) for value in case.arguments]
        keywords = {key: self.with_data_sent(value, fortran, sent) for key, value in case.keywords.items()}
        junk = [_filled_with_junk(result) for result in case.results] if with_out else []
        outs = [self.send_in_order(array, fortran) for array in junk]
        if with_out:
            keywords["out"] = outs if isinstance(case.expected, tuple) else outs[0]
        if case.raises:
            self.expect_error(case.raises, arguments, keywords)
            sent += zip(outs, junk, strict=True)
        else:
            got = case.call(*arguments, **keywords)
            if case.is_in_place:
                _require(got is sent.pop(0)[0], "the result is not `x` itself")
            _require(isinstance(got, tuple) == isinstance(case.expected, tuple), f"the result is a {type(got)}")
            results = got if isinstance(got, tuple) else (got,)
            _require(len(results) == len(case.results), f"there are {len(results)} results, not {len(case.results)}")
            _require(all(a is b for a, b in zip(results, outs, strict=False)), "the result is not `out` itself")
            for result, expected in zip(results, case.results, strict=True):
                self.compare("the result", result, expected, values=case.sets_values)
                if not with_out and not (fortran and (case.keeps_order or case.is_in_place)):
                    self.compare_strides(result, expected)
        for array, original in sent:
            self.compare("an array that must not change", array, original, values=True)

    def with_data_sent(self, value: Any, fortran: bool, sent: list[tuple[Any, np.ndarray]]) -> Any:
        """Return an argument with each `Data` in it sent to the backend. Add each array and its original to `sent`."""
        if isinstance(value, list):
            return [self.with_data_sent(item, fortran, sent) for item in value]
        if not isinstance(value, Data):
            return value
        array = self.send_in_order(value.array, fortran and not self.case.needs_c_order)
        sent.append((array, value.array))
        return array

    def send_in_order(self, array: np.ndarray, fortran: bool) -> Any:
        """Return a copy of an array on the backend, in C or Fortran order."""
        on_backend = self.send(array.copy())
        return sk.to_dim_order_copy(on_backend, range(array.ndim)[::-1]) if fortran else on_backend

    def fetch(self, array: Any) -> Any:
        """Return an array's values on the host. If the backend holds no values, return the array as it is."""
        return sk.to_copy(array, backend="cpu") if self.backend.holds_data and not self.backend.on_host else array

    def expect_error(self, kind: type[Exception], arguments: list[Any], keywords: dict[str, Any]) -> None:
        """Require that the call raises `kind`, either at once or when its result is fetched."""
        try:
            result = self.case.call(*arguments, **keywords)
        except kind as error:
            _require(self.case.op in str(error), f"the message {str(error)!r} does not name the op")
            return
        with contextlib.suppress(kind):
            self.fetch(result)  # A lazy backend sees values only when it computes.
            _require(self.case.raises_on_values and not self.backend.holds_data, f"no {kind.__name__} was raised")

    def compare(self, what: str, got: Any, expected: np.ndarray, *, values: bool) -> None:
        """Require that an array has the expected type, shape and dtype, and the expected bits if `values` is set."""
        _require(isinstance(got, self.backend.array_type), f"{what} is a {type(got)}")
        _require(tuple(got.shape) == expected.shape, f"{what} has shape {got.shape}, not {expected.shape}")
        _require(got.dtype == expected.dtype, f"{what} has dtype {got.dtype}, not {expected.dtype}")
        if values and self.backend.holds_data:
            fetched = self.fetch(got)
            same = (
                fetched.tolist() == expected.tolist()
                if fetched.dtype.hasobject
                else fetched.tobytes() == expected.tobytes()
            )
            if not same:
                raise AssertionError(f"{what} is {_shown(fetched)}, not {_shown(expected)}")

    def compare_strides(self, got: Any, expected: np.ndarray) -> None:
        """Require that a result has the expected strides, apart from those of dims of extent 1."""
        if "view" in self.backend.primitives and expected.size:
            strides = self.backend.view(got).strides
            same = all(n == 1 or a == b for n, a, b in zip(expected.shape, strides, expected.strides, strict=True))
            _require(same, f"the result has strides {strides}, not {expected.strides}")


def _filled_with_junk(like: np.ndarray) -> np.ndarray:
    """Return an array to use as `out`, whose contents give away any element that an op fails to write."""
    if like.dtype.hasobject:
        return np.full(like.shape, "dirty", like.dtype)
    return np.full(like.nbytes, 1 if like.dtype.kind == "b" else 5, np.uint8).view(like.dtype).reshape(like.shape)


def _shown(array: np.ndarray) -> str:
    return np.array2string(array.ravel(), threshold=24, max_line_width=1000)


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)
