"""Check a job's result, then time it beside a plain copy and the peers."""

import os
import sys
from dataclasses import dataclass

import numpy as np
from benchmarks.jobs import describe, parts
from benchmarks.timing import best_times, single_times
from peers.with_numpy import NumPy

import stridekit as sk

REST = 0.02  # Seconds for the threads of one library to stop spinning, before the next is timed.
PLAIN = ", plain"  # This follows a peer's name, for its call without `out` in a case that has one.


@dataclass
class Row:
    name: str
    times: dict
    job: str = ""
    nbytes: int = 0

    @property
    def cost(self):
        """In plain copies."""
        return self.times["stridekit"] / self.times["copy"]

    @property
    def rival(self):
        return min((name for name in self.times if name not in ("stridekit", "copy")), key=self.times.get)

    @property
    def speedup(self):
        return self.times[self.rival] / self.times["stridekit"]

    def __str__(self):
        cost = f" {self.cost:6.1f} copies" if "copy" in self.times else ""
        return f"{self.times['stridekit'] * 1e6:11,.2f} µs {self.speedup:6.2f}× {self.rival:11}{cost}"


def use_one_core():
    """Before the peers are imported, since they size their pools then. JAX heeds only the affinity."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ.update(OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    sk.set_num_threads(1)


def measure(name, job, make_out, peers, seconds, single_calls=False):
    """`make_out` gives an `out` like the array that it is passed. Without it, results are new.

    Each library runs in a tight loop for about `seconds`, or else makes a few single calls.
    """
    expected, out = job.bind(NumPy())(), None
    if make_out:
        out = [make_out(part) for part in expected] if isinstance(expected, list) else make_out(expected)
        _spoil(out)
    text = f"{job}{'' if out is None else f' out={describe(out)}'}"
    if not identical(job.bind(out=out)(), expected):
        raise AssertionError(f"wrong result for {name}: {text}")
    calls = {"stridekit": job.bind(out=out), "copy": _plain_copy(job, expected, out is not None)}
    calls |= _contenders(peers, job, out, expected)
    if out is not None:  # A peer's user would take its plain call, where that is quicker than filling an array.
        calls |= {peer + PLAIN: call for peer, call in _contenders(peers, job, None, expected).items()}
    nbytes = sum(part.nbytes for part in parts(expected))
    rest = REST if len(peers) > 1 and nbytes > 1e5 else 0
    times = single_times(calls, rest=rest) if single_calls else best_times(calls, seconds, rest=rest)
    return Row(name, _quicker_ways(times), text, nbytes)


def identical(result, expected):
    """Whether two results have the same shapes and bits."""
    return all(
        a.shape == b.shape and a.dtype == b.dtype and np.array_equal(_bits(a), _bits(b))
        for a, b in zip(parts(result), parts(expected), strict=True)
    )


def _quicker_ways(times: dict[str, float]) -> dict[str, float]:
    """One time for each library: that of its plain call or of its call with `out`, whichever is less."""
    best = {}
    for way, seconds in times.items():
        library = way.removesuffix(PLAIN)
        best[library] = min(seconds, best.get(library, seconds))
    return best


def _spoil(out):
    """Or it might hold the right answer already."""
    for part in () if out is None else parts(out):
        part.fill(1)


def _bits(array):
    return np.ascontiguousarray(array).view(np.uint8)


def _close(a, b):
    """A peer may fuse a multiply and an add, or multiply by a reciprocal."""
    return a.shape == b.shape and np.allclose(a.astype("f4"), b.astype("f4"), 1e-2, 1e-2 if a.dtype.kind == "f" else 1)


def _contenders(peers, job, out, expected):
    """The job as a call for each peer that can do it, run once and checked."""
    calls = {}
    for name, peer in peers.items():
        try:
            _spoil(out)
            call = peer.prepare(job, out)
            result = [peer.to_numpy(part) for part in parts(call())]
            result = result if out is None else parts(out)
            if not (identical(result, expected) or all(map(_close, result, parts(expected)))):
                raise AssertionError("another result")
            calls[name] = call
        except NotImplementedError:
            pass
        except Exception as error:  # Said aloud, since a peer that is missing flatters stridekit.
            print(f"{name} sits out {job}: {error!r:.200}", file=sys.stderr)
    return calls


def _plain_copy(job, result, with_out):
    """A contiguous `sk.copy` with the job's traffic: for each element of the result, the mean of the two widths."""
    source = parts(job.args[0])[0]
    width = source.itemsize * (2 if job.kwargs.get("packed") is True else 1)
    x = np.ones(sum(part.size * (part.itemsize + width) // 2 for part in parts(result)), np.uint8)
    out = sk.copy(x) if with_out else None
    return lambda: sk.copy(x, out=out)
