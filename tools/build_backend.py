"""meson-python, with Zig's Clang for Windows: MSVC has no vector types, and pip can supply Zig."""

import os
import sys

from mesonpy import *  # noqa: F403

if sys.platform == "win32" and "CC" not in os.environ:
    zig = f'"{sys.executable}" -m ziglang'
    # With no target, Zig would build for this very CPU.
    os.environ.update(CC=f"{zig} cc -target x86_64-windows-gnu", AR=f"{zig} ar")
