"""One random call, run and checked: its result, its error, and every byte that it must leave alone."""

import functools
import inspect
import warnings

import numpy as np
import oracles
from calls import CALLS, unnamed_parameters
from draws import Draw
from engines import forcing, strategies_of

import stridekit as sk

REFUSALS = (ValueError, TypeError, IndexError, MemoryError)
WILD = [None, -1, 0, 2**62, 2**63 - 1, -(2**63), 2**64, 1.5, np.nan, "", "x", (), [[]], {}, ..., np.uint64(2**64 - 1)]


class Tagged(np.ndarray):
    """A subclass that means no more than its values."""


class Measured(np.ndarray):
    """One that means more, as an array with units does."""

    def __array_function__(self, *arguments):
        return super().__array_function__(*arguments)


def check_strategies(op, seed, big_share=0.03):
    """The call as the planner would run it, and then with each legal strategy. Returns those."""
    strategies = []
    check_call(op, seed, big_share, strategies)
    for strategy in strategies:
        try:
            with forcing(strategy):
                check_call(op, seed, big_share)
        except Exception as failure:
            failure.add_note(f"with the strategy: {strategy}")
            raise
    return strategies


def check_call(op, seed, big_share=0.03, strategies=None):
    """`strategies`, if it is a list, gets those that are legal for the call."""
    d = Draw(seed, big_share)
    call = CALLS[op](d)
    several = isinstance(call.expected, list)
    expected = [np.array(array, order="C") for array in (call.expected if several else [call.expected])]
    arguments, error = dict(call.arguments), None
    if d.chance(0.15):
        arguments = in_other_forms(d, call)
    outs = any_outs(d, expected) if d.overlaps or d.chance(0.5) else None
    if call.in_place:
        outs = [arguments["x"]]
    elif outs is not None:
        arguments["out"] = outs if several else outs[0]
    if d.chance(0.12):
        name, value, error = any_fault(d, call, arguments, outs)
        arguments[name] = value
    try:
        before = [buffer.tobytes() for buffer, _ in d.buffers]
        dirt = [out.copy() for out in outs or ()]
        if strategies is not None and error is None:
            strategies += strategies_of(lambda: outcome(op, arguments, None, positional=False))
        result = outcome(op, arguments, error, positional=d.chance(0.7))
        if error is None:
            result = without_found(result, call)
            assert isinstance(result, tuple) == several
            check_results(list(result) if several else [result], expected, outs, call)
        if result is not None:
            for out, old in zip(outs or (), dirt, strict=True):
                for field, values in zip(oracles.leaves(out), oracles.leaves(old), strict=True):
                    field[...] = values
        for (buffer, start), old in zip(d.buffers, before, strict=True):
            if buffer.tobytes() != old:
                changed = np.flatnonzero(buffer != np.frombuffer(old, np.uint8)) - start
                raise AssertionError(f"bytes {changed} from the lowest of an array changed, but are not the result's")
    except Exception as failure:
        failure.add_note(f"{op}({', '.join(f'{name}={described(value)}' for name, value in arguments.items())})")
        raise


def without_found(result, call, fetch=np.asarray):
    """The codes of a `QuantizedArray`, once its scale and zero point are checked; or any other result."""
    for got, wanted in zip(result[1:], call.found, strict=True) if call.found else ():
        assert isinstance(got, int) == isinstance(wanted, int)
        oracles.assert_same(np.asarray(fetch(got)), np.asarray(wanted))
    return result.values if call.found else result


def in_other_forms(d, call):
    """The arguments, with arrays as a harmless subclass; or with 64-bit integers as lists, if `dtype` is given."""
    converts = "dtype" in call.arguments and call.strides is None and not {"scale", "shift"} & call.arguments.keys()

    def disguised(value, is_data):
        if isinstance(value, (list, tuple)) and is_data:
            return [disguised(item, True) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        is_wide = value.dtype.kind in "iu" and value.itemsize == 8 and value.size
        return value.tolist() if is_data and converts and is_wide else value.view(Tagged)

    return {name: disguised(value, not place) for place, (name, value) in enumerate(call.arguments.items())}


def any_outs(d, expected):
    """Only the first may overlap an input, so that they do not overlap each other."""
    return [d.blank(a.shape, a.dtype, overlapping=d.overlaps and not place) for place, a in enumerate(expected)]


def any_fault(d, call, arguments, outs):
    """An argument, a bad value for it, and the error; `REFUSALS` for a value that may also be good."""
    kind = d.random()
    if kind < 0.25:
        name = d.pick([name for name in arguments if name != "out"])
        value = arguments[name]
        if isinstance(value, (tuple, list)) and len(value) and d.chance(0.7):
            place = d.between(0, len(value) - 1)
            return name, [*value[:place], d.pick(WILD), *value[place + 1 :]], REFUSALS
        return name, d.pick(WILD), REFUSALS
    arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray) and name != "widths"]
    if kind > 0.9 and arrays:
        name = d.pick(arrays)
        rich = arguments[name].view(Measured)
        return name, rich if name == "out" or d.chance(0.7) else [rich], TypeError
    if kind < 0.5 and outs and not call.in_place:
        out = outs[-1]
        bad = [(np.broadcast_to(out, out.shape), ValueError), (out[None], ValueError), ([0], TypeError)]
        if out.size > 1:
            bad.append((np.ndarray(out.shape, out.dtype, np.zeros(out.itemsize, "u1"), 0, [0] * out.ndim), ValueError))
        if "dtype" in arguments or "arrays" not in arguments:
            bad.append((np.zeros(out.shape, "V200"), TypeError))
        value, error = d.pick(bad)
        return "out", [*outs[:-1], value] if isinstance(call.expected, list) else value, error
    return d.pick([*call.faults(), (next(iter(arguments)), object(), TypeError)])


@functools.cache
def positional_names(op):
    parameters = inspect.signature(getattr(sk, op)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind < parameter.KEYWORD_ONLY]


def outcome(op, arguments, error, positional):
    """The result, or `None` for a call that was rightly refused."""
    keywords = dict(arguments)
    leading = [keywords.pop(name) for name in (positional_names if positional else unnamed_parameters)(op)]
    try:
        with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
            if error is REFUSALS:  # NumPy takes some wild values for real dtypes.
                warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
            result = getattr(sk, op)(*leading, **keywords)
    except REFUSALS as refusal:
        if not (error is REFUSALS or type(refusal) is error):
            raise
        assert str(refusal).startswith(f"{op}: "), "the message must name the op"
        return None
    assert error in (None, REFUSALS), f"expected {error.__name__}"
    return result


def check_results(results, expected, outs, call):
    assert len(results) == len(expected)
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        oracles.assert_same(result, wanted, any_nan=call.converts)
        if outs is not None:
            assert result is outs[place]
            continue
        assert type(result) is np.ndarray and result.flags.writeable and result.flags.owndata and result.flags.aligned
        oracles.assert_zero_gaps(result)
        if call.strides is None:
            assert result.flags.c_contiguous
        elif result.size:
            assert all(n == 1 or a == b for n, a, b in zip(result.shape, result.strides, call.strides, strict=True))


def described(value):
    if isinstance(value, np.ndarray):
        return f"<{value.dtype} {value.shape} strides {value.strides} at {value.ctypes.data:#x}>"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(described, value))}]"
    return repr(value)
