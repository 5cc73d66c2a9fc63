"""The table of the functions that `stridekit.numpy` runs on our kernels. `_attempts.pyx` explains how they work."""

import importlib

from stridekit.numpy._attempts import FUNCTIONS

__all__ = ["FUNCTIONS"]

# Each of these modules adds its functions to the table as it is imported.
for family in ("_copies", "_joins", "_masks", "_patterns", "_picks"):
    importlib.import_module(f"stridekit.numpy.{family}")

FUNCTIONS["concat"] = FUNCTIONS["concatenate"]
