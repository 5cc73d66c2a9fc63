"""Calls, each with what it must report to `np.errstate`."""

import numpy as np

import stridekit as sk

OVERFLOW, INVALID = ["overflow"], ["invalid value"]


def reports(call, *arguments):
    heard = []
    with np.errstate(all="call", call=lambda kind, _: heard.append(kind)):
        call(*arguments)
    return heard


def cast(dtype):
    return lambda x: sk.to_copy(x, dtype)


def reorder(dtype, **scaling):
    return lambda x: sk.reorder(x, "a", "a", dtype=dtype, **scaling)


REPORTED = [
    (np.array(values, dtype), call, wanted)
    for values, dtype, call, wanted in [
        ([1, 65520], "f4", cast("f2"), OVERFLOW),
        ([65519, np.inf, -np.inf, np.nan, 1e-30], "f4", cast("f2"), []),
        ([-1e300], "f8", cast("f4"), OVERFLOW),
        ([70000], "i4", cast("f2"), OVERFLOW),
        ([1e6, np.inf, np.nan], "f4", cast("float8_e4m3fn"), []),
        ([np.nan], "f4", cast("float4_e2m1fn"), INVALID),
        ([np.nan], "f8", cast("i4"), INVALID),
        ([-(2**31), 300], "f4", cast("u1"), []),
        ([2**31], "f4", cast("u1"), INVALID),
        ([2**32 - 1, -(2**31) - 0.5], "f8", cast("u4"), []),
        ([-(2**31) - 1], "f8", cast("u4"), INVALID),
        ([2**63], "f8", cast("i8"), INVALID),
        ([2**40], "i8", cast("i2"), []),
        ([np.inf, -1e30], "f4", reorder("i1"), []),
        ([np.nan], "f4", reorder("i1"), INVALID),
        ([255], "u1", reorder("f2", scale=300), OVERFLOW),
        ([255], "u1", reorder("f4", scale=1e37), OVERFLOW),
        ([1e300], "f8", reorder("f8", scale=1e10), OVERFLOW),
        ([1e300], "f8", reorder("i4", scale=1e10), []),
        ([np.inf, np.nan], "f4", reorder("f4", scale=2), []),
        ([np.inf], "f4", reorder("f4", scale=0), INVALID),
        ([np.inf, 3e38], "f8", reorder("f2", scale=0), INVALID),
        ([np.inf, 3e38], "f4", lambda x: sk.quantize(x, 0.1), []),
        ([0, 1, np.inf], "f4", lambda x: sk.quantize(x, 0), []),
        ([np.nan], "f4", lambda x: sk.quantize(x, 0.1), INVALID),
        ([np.nan], "f8", lambda x: sk.quantize(x, 0.1), INVALID),
        ([127], "i1", lambda x: sk.dequantize(x, 1000, dtype="f2"), OVERFLOW),
        ([1], "i1", lambda x: sk.dequantize(x, 1000, 100, dtype="f2"), OVERFLOW),
        ([100], "i1", lambda x: sk.dequantize(x, 1000, 100, dtype="f2"), []),
        ([1e6], "f4", lambda x: sk.cat([x, x, x], dtype="f2"), OVERFLOW),
        ([1e6], "f4", lambda x: sk.stack([x, x], 1, dtype="f2"), OVERFLOW),
        ([1e6], "f4", lambda x: sk.to_dim_order_copy(x, dtype="f2"), OVERFLOW),
        ([[1], [1e6]], "f4", lambda x: sk.embedding(x, [1, 0], dtype="f2"), OVERFLOW),
        ([[1], [1e6]], "f4", lambda x: sk.embedding(x, [0, 0, 0], dtype="f2"), []),
    ]
]
