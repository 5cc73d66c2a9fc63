"""The check that each hook gets before its first use, on a NumPy or a kind of CPU that we have not tested.

The hook's attempt and NumPy each make a few sample calls. The hook stays off unless they agree in every bit.
"""

import io
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stridekit._accelerate.offers import Faulty, Hook
from stridekit._errors import raise_if_foreign

# A sample makes one call of the function that it is given, and returns all that the call has made or changed.
Sample = Callable[[Callable[..., Any]], Any]


def agrees_with_numpy(hook: Hook) -> bool:
    """Return whether a hook's attempt takes all of its samples, and ends them as NumPy does."""
    try:
        with np.errstate(all="ignore"):
            return all(_facts(sample(hook.attempt)) == _facts(sample(hook.original)) for sample in samples_for(hook))
    except Exception as error:
        raise_if_foreign(error)
        return False


def _facts(outcome: Any) -> Any:
    """Return all that a program could notice of an outcome, in a form that can be compared."""
    if isinstance(outcome, Faulty):
        return _facts(outcome.result)
    if isinstance(outcome, (tuple, list)):
        return [_facts(part) for part in outcome]
    if not isinstance(outcome, (np.ndarray, np.generic)):
        return outcome
    strides = [stride for stride, extent in zip(outcome.strides, outcome.shape, strict=True) if extent > 1]
    return type(outcome), outcome.dtype, outcome.shape, strides, outcome.tobytes()


def _values(*shape: int, dtype: Any = "f4") -> np.ndarray:
    """Return numbers in no order, with many digits, so that their sum depends on the order of its steps."""
    count = int(np.prod(shape))
    return (np.arange(1, count + 1) * 0.6180339887 % 1 * 90 + 1).astype(dtype).reshape(shape)


def _image(dtype: Any = "f4") -> np.ndarray:
    """Return an array of shape (40, 37, 3) that lies in memory in neither C order nor Fortran order."""
    return _values(3, 40, 37, dtype=dtype).transpose(1, 2, 0)


def _mask() -> np.ndarray:
    return _image() > 40


def _indices() -> np.ndarray:
    return _values(40, 37, 3, dtype=np.intp) % 37


def _calling(*makers: Callable[[], tuple[Any, ...]], **keywords: Any) -> list[Sample]:
    """Return a sample for each function that makes positional arguments."""

    def sample_of(make: Callable[[], tuple[Any, ...]]) -> Sample:
        def sample(function: Callable[..., Any]) -> Any:
            arguments = make()
            return function(*arguments, **keywords), arguments

        return sample

    return [sample_of(make) for make in makers]


def _saved(save: Callable[..., Any]) -> Any:
    file = io.BytesIO()
    return save(file, _image()), file.getvalue()


def _written(tofile: Callable[..., Any]) -> Any:
    with tempfile.TemporaryFile() as file:
        result = tofile(_image(), file)
        file.seek(0)
        return result, file.read()


def _along_each_axis(*rest: Any) -> list[Sample]:
    return _calling(lambda: (_image(), *rest, 0), lambda: (_image("i2"), *rest, 1), lambda: (_image("f8"), *rest, 2))


def _reductions() -> list[Sample]:
    """Return a sample for each way of `reductions.pyx`, and for each way in which NumPy cuts a lane."""
    return _calling(
        lambda: (np.add, _values(20_011), None),
        lambda: (np.add, _values(2, 20_011), 1),
        lambda: (np.add, _values(20_011), None, "f8"),
        lambda: (np.add, _values(400, 7), 1),
        lambda: (np.add, _values(400, 3), 0),
        lambda: (np.add, _image(), 1),
        lambda: (np.add, _image("u1"), (0, 1)),
        lambda: (np.maximum, _values(40, 70), 1),
        lambda: (np.minimum, _image(), 2),
    )


_SAMPLES: dict[str, Callable[[], list[Sample]]] = {
    **dict.fromkeys(["x.copy", "x.flatten", "x.ravel", "x.tobytes", "array"], lambda: _calling(lambda: (_image(),))),
    **dict.fromkeys(["ascontiguousarray", "asfortranarray", "tril", "triu"], lambda: _calling(lambda: (_image(),))),
    **dict.fromkeys(["x.astype", "asarray", "asanyarray"], lambda: _calling(lambda: (_image(), "f8"))),
    **dict.fromkeys(
        ["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"],
        lambda: _calling(lambda: ([_image(), _image("u1")],)),
    ),
    **dict.fromkeys(["tile", "roll", "pad", "x.repeat"], lambda: _calling(lambda: (_image(), 2))),
    **dict.fromkeys(["x.sort", "x.argsort", "x.argmax", "x.argmin"], _along_each_axis),
    "x.partition": lambda: _along_each_axis(1),
    "x.reshape": lambda: _calling(lambda: (_image(), -1)),
    "x.take": lambda: _along_each_axis([2, 0, -1]),
    "x.compress": lambda: _calling(lambda: (_image(), _mask()[:, 0, 0], 0)),
    "x.choose": lambda: _calling(lambda: (_mask(), [_image(), 0.5]), lambda: (_indices() % 2, [_image(), _image()])),
    "x.nonzero": lambda: _calling(lambda: (_mask(),)),
    "x.tofile": lambda: [_written],
    "save": lambda: [_saved],
    "copyto": lambda: _calling(lambda: (_image("f8"), _image()), lambda: (_image(), 0, "same_kind", _mask())),
    "putmask": lambda: _calling(lambda: (_image(), _mask(), _values(40, 37, 3))),
    "where": lambda: _calling(lambda: (_mask(), _image(), 0.5), lambda: (_mask(),)),
    "take_along_axis": lambda: _calling(lambda: (_image(), _indices(), 1)),
    "put_along_axis": lambda: _calling(lambda: (_image(), _indices(), _values(40, 37, 3), 1)),
    "x[key]": lambda: _calling(
        lambda: (_image(), [5, -1, 5]), lambda: (_image(), np.s_[:, [5, -1, 5]]), lambda: (_image(), _mask())
    ),
    "x[key] = value": lambda: _calling(
        lambda: (_image(), [5, -1, 5], _values(3, 37, 3)),
        lambda: (_image(), _mask(), 0),
        lambda: (_image(), ..., [1, 2, 3]),
    ),
    "ufunc.reduce": _reductions,
    "ufunc.accumulate": lambda: _calling(lambda: (np.add, _image(), 0), lambda: (np.add, _image("u1"), 2)),
}


def samples_for(hook: Hook) -> list[Sample]:
    if hook.name in _SAMPLES:
        return _SAMPLES[hook.name]()
    ufunc: Any = hook.original
    return list(_transforms(ufunc) if ufunc.signature else _elementwise_samples(ufunc))


def _elementwise_samples(ufunc: np.ufunc) -> Iterator[Sample]:
    """Yield a sample for each of a ufunc's loops on bytes, float32 and float64. Its rows are short, and have gaps."""
    for types in ufunc.types:
        codes = types.partition("->")[0]
        if codes[0] in "Bfd" and set(codes) <= set("Bfdi"):
            yield from _calling(lambda codes=codes: tuple([_operand(place, code) for place, code in enumerate(codes)]))  # type: ignore[misc]


def _operand(place: int, code: str) -> np.ndarray:
    values = _values(30 + place, 23, dtype=code)[place:, :21]
    return values if code in "Bi" else np.divide(values, 50, out=values)


def _transforms(ufunc: np.ufunc) -> Iterator[Sample]:
    """Yield samples for a ufunc of `np.fft`, whose few lanes get other places in NumPy's vectors when they are cut."""
    length = 45 if ufunc.__name__.endswith("odd") else 48
    for types in ufunc.types:
        source, factor, target = types[0], types[1], types[-1]
        shape = (19, length // 2 + 1 if source.islower() else length)
        if source in "fdFD":
            yield lambda function, source=source, factor=factor, target=target, shape=shape: function(  # type: ignore[misc]
                _values(19, length, dtype=source),
                np.ones((), factor),
                axes=[(1,), (), (1,)],
                out=np.empty(shape, target),
            )
