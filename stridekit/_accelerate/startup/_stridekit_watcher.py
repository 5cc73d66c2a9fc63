"""Enables `accelerate` as soon as the program has imported NumPy.

Nothing is imported sooner, because NumPy, its BLAS and stridekit read variables that the program may still set.
This file stands alone, since it also runs in children that have no stridekit.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every child.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The launcher sets this variable for the program alone, so its children must not inherit it.
LAUNCHED_AS = os.environ.pop("_STRIDEKIT_LAUNCHED", None)


class Watcher:
    """A finder that lets the other finders find NumPy and stridekit, and wraps the loaders that they give."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ("numpy", "stridekit"):
            return None
        finders = iter(sys.meta_path)
        for finder in finders:
            if finder is self:
                break
        for finder in finders:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = WatchedLoader(spec)  # type: ignore[assignment]
                return spec
        return None


class WatchedLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        # If stridekit is what imports NumPy, it is only half there yet. Its own loader comes here when it is whole.
        if self._spec.name == "stridekit" or "stridekit" not in sys.modules:
            turn_on()


def turn_on() -> None:
    # Another thread may be walking the list of finders, so it gets replaced and not changed.
    sys.meta_path = [finder for finder in sys.meta_path if not isinstance(finder, Watcher)]
    try:
        import stridekit

        stridekit.accelerate.enable()  # It ends with the process, since threads may outlast the program.
        if LAUNCHED_AS == "profile":
            atexit.register(print_profile, stridekit.accelerate(profile=True).__enter__(), os.getpid())
    except Exception as error:
        # A child may be another Python, with no stridekit or with a NumPy that we cannot hook. It runs as usual.
        if LAUNCHED_AS is not None:
            print(f"python -m stridekit: NumPy is not accelerated: {error}", file=sys.stderr)


def print_profile(profile: object, process: int) -> None:
    if os.getpid() == process:  # A forked child inherits this handler.
        print(profile, file=sys.stderr)


if "numpy" in sys.modules:  # A .pth file has imported it.
    turn_on()
else:
    sys.meta_path.insert(0, Watcher())
