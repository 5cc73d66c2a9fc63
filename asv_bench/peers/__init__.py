"""The ops as users of other libraries write them, under stridekit's names and signatures."""

import contextlib
import importlib
import importlib.util

from benchmarks.jobs import parts
from measure import close

PEERS = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax", "OpenCV": "cv2"}


def installed():
    """A peer for each library that is there, by name."""
    return {
        name: getattr(importlib.import_module(f"peers.with_{package}"), name)()
        for name, package in PEERS.items()
        if importlib.util.find_spec(package)
    }


def contenders(peers, job, out, expected):
    """The job as a call for each peer that can do it, run once and checked."""
    calls = {}
    for name, peer in peers.items():
        with contextlib.suppress(NotImplementedError):
            call = peer.prepare(job, out)
            if not close([peer.to_numpy(part) for part in parts(call())], expected):
                raise AssertionError(f"{name} gives another result for {job}")
            calls[name] = call
    return calls
