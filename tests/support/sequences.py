"""Sequences of random calls that differ in one argument, to find a cache whose key leaves that argument out.

A call must give the same whether its neighbours have run before it or nothing has.
"""

import functools
import sys
import warnings

import numpy as np
import oracles
from calls import CALLS, invoke
from draws import FLOATS, INTEGERS, NUMBER_TYPES, Draw
from trials import REFUSALS, described

import stridekit as sk
from stridekit._engine import control
from stridekit.ops._support import boxes

WORDS = [
    ["constant", "edge", "wrap", "reflect", "symmetric"],
    ["CRD", "DCR"],
    ["raise", "clip"],
    ["contiguous", "F", "preserve"],
    ["start", "center", "end"],
    ["absmax", "signed", "minmax", "mx"],
    list("nchwd"),
    ["a0", "a1", "a2"],
]


@functools.cache
def _memoized(module):
    return [value for value in vars(sys.modules[module]).values() if hasattr(value, "cache_clear")]


def forget_everything():
    """Empty the caches that calls fill. Vulkan's adapters are no call's, and stay."""
    for module in [name for name in sys.modules if name.startswith(("stridekit.ops", "stridekit.backends."))]:
        for function in _memoized(module) if "vulkan" not in module else ():
            function.cache_clear()
    boxes.forget_plans()
    control.use_machine(control.current_machine())  # The engine's plans are those of one edition of the machine.


def neighbour(d, value):
    """A value that is like this one, and that may be as good an argument."""
    if isinstance(value, np.ndarray):
        return neighbouring_array(d, value)
    if isinstance(value, np.dtype):
        return neighbouring_dtype(d, value)
    if isinstance(value, (list, tuple)) and value:
        place = d.between(0, len(value) - 1)
        changed = [*value[:place], neighbour(d, value[place]), *value[place + 1 :]]
        return type(value)(d.pick([changed, changed, d.shuffled(value)]))
    if isinstance(value, dict) and value:
        key = d.pick(list(value))
        return {**value, key: neighbour(d, value[key])}
    if isinstance(value, str):
        words = next((words for words in WORDS if value in words), None)
        if words:
            return d.pick([word for word in words if word != value])
        left, arrow, right = value.rpartition("->")
        return f"{left}-> {' '.join(d.shuffled(right.split()))}" if arrow else value[1:2] + value[:1] + value[2:]
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return value + d.pick([-1, 1])
    return value


def neighbouring_dtype(d, dtype):
    if dtype.type not in NUMBER_TYPES:
        return dtype
    as_wide = [other for other in INTEGERS + FLOATS if other.itemsize == dtype.itemsize and other != dtype]
    return d.pick([*as_wide, dtype.newbyteorder() if dtype.itemsize > 1 else d.pick(FLOATS)])


def neighbouring_array(d, array):
    """It has other strides, another dtype, other values or one index less."""
    if not array.ndim:
        return array.view(neighbouring_dtype(d, array.dtype) if array.itemsize > 1 else array.dtype)
    dim = d.dim(array.ndim)
    kind = d.random()
    if kind < 0.25:
        return np.flip(array, dim)
    if kind < 0.5:
        return np.array(array, order=d.pick("CF"))
    dtype = neighbouring_dtype(d, array.dtype)
    if kind < 0.8 and dtype.itemsize == array.itemsize:
        return array.view(dtype)
    return np.moveaxis(np.moveaxis(array, dim, 0)[1:], 0, dim)


def outcome(op, arguments):
    """The arrays that a call gives, or its refusal."""
    if op == "assign" and isinstance(arguments["x"], np.ndarray):
        arguments = {**arguments, "x": arguments["x"].copy("K")}
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = invoke(op, arguments, sk)
    except REFUSALS as refusal:
        return type(refusal)
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]


def check_neighbours(op, calls):
    """Each of the `calls` alone, and then all in a row, twice."""
    alone = []
    for arguments in calls:
        forget_everything()
        alone.append(outcome(op, arguments))
    forget_everything()
    for arguments, expected in 2 * list(zip(calls, alone, strict=True)):
        result = outcome(op, arguments)
        try:
            if isinstance(result, type) or isinstance(expected, type):
                assert result is expected, f"the outcomes differ: {result}, but alone {expected}"
                continue
            for got, wanted in zip(result, expected, strict=True):
                oracles.assert_same(got, wanted, any_nan=True)
        except AssertionError as failure:
            failure.add_note(f"{op}({', '.join(f'{name}={described(value)}' for name, value in arguments.items())})")
            raise


def check_sequence(op, seed, big_share=0.03):
    """A random call, and after it one neighbour for each of its arguments."""
    d = Draw(seed, big_share)
    arguments = CALLS[op](d).arguments
    neighbours = [{**arguments, name: neighbour(d, value)} for name, value in arguments.items()]
    check_neighbours(op, [arguments, *neighbours])
