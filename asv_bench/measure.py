"""Checking and timing, for the sweep and the comparison with peers."""

import time
import timeit

import numpy as np
from benchmarks.jobs import parts

import stridekit as sk


def identical(result, expected):
    """Whether two results have the same shapes and bits."""
    return all(
        a.shape == b.shape and a.dtype == b.dtype and np.array_equal(_bits(a), _bits(b))
        for a, b in zip(parts(result), parts(expected), strict=True)
    )


def close(result, expected):
    """Whether a peer did the same job. It may fuse a multiply and an add, or multiply by a reciprocal."""
    return identical(result, expected) or all(
        a.shape == b.shape and np.allclose(a.astype("f4"), b.astype("f4"), 1e-2, 1e-2 if a.dtype.kind == "f" else 1)
        for a, b in zip(parts(result), parts(expected), strict=True)
    )


def plain_copy(job, result, with_out):
    """A contiguous `sk.copy` with the job's traffic: for each element of the result, the mean of the two widths."""
    source = parts(job.args[0])[0]
    nbytes = sum(part.size * (part.itemsize + source.itemsize) // 2 for part in parts(result))
    x = np.ones(nbytes, np.uint8)
    out = sk.copy(x) if with_out else None
    return lambda: sk.copy(x, out=out)


def best_times(calls, seconds, rounds=2, rest=0.0):
    """The best time of each call, by name. They take turns, so that a slow spell of the machine hits them all.

    Each gets about `seconds` in all. `rest` lets the threads of one library stop spinning before the next runs.
    """
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(rest)
            timer, number, deadline = timeit.Timer(call), 1, time.perf_counter() + seconds / rounds
            while True:
                taken = timer.timeit(number)
                best[name] = min(best[name], taken / number)
                number *= 2 if taken < 2e-4 else 1
                if time.perf_counter() > deadline:
                    break
    return best


def duration(seconds):
    unit, scale = ("µs", 1e6) if seconds < 1e-3 else ("ms", 1e3)
    return f"{seconds * scale:.2f} {unit}"


def _bits(array):
    return np.ascontiguousarray(array).view(np.uint8)
