"""The ops as users of other libraries write them, under stridekit's names and signatures."""

import ctypes.util
import importlib
import importlib.util

PEERS = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax", "OpenCV": "cv2", "ONNXRuntime": "onnxruntime"}
NEEDS = {"onnxruntime": ["onnx"]}  # It writes the models.


def installed():
    """A peer for each library that is there, by name."""
    peers = {
        name: getattr(importlib.import_module(f"peers.with_{package}"), name)()
        for name, package in PEERS.items()
        if all(map(importlib.util.find_spec, [package, *NEEDS.get(package, ())]))
    }
    # oneDNN is a C library with no Python package. Its peer is written for version 3 of the C API.
    if "libdnnl.so.3" in (ctypes.util.find_library("dnnl") or ""):
        peers["oneDNN"] = importlib.import_module("peers.with_dnnl").OneDNN()
    return peers


def versions(peers):
    modules = PEERS | {"oneDNN": "peers.with_dnnl"}
    return ", ".join(f"{name} {importlib.import_module(modules[name]).__version__}" for name in peers)
