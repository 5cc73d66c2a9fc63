"""Python runs this file as it starts, in a launched program and in its children.

A child may be any version of Python, so this file keeps to the syntax that all of them know.
"""

import os
import sys

if sys.version_info >= (3, 11):  # noqa: UP036
    __import__("_stridekit_watcher")

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]

# This file hides the user's own sitecustomize, which now runs. If there is none, Python ignores the ImportError.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
