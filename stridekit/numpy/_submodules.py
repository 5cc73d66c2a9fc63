"""Makes ``import stridekit.numpy.linalg`` and its like give NumPy's own modules, not second copies of them."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class SubmoduleFinder:
    """An import hook, finder and loader in one, that answers only for public names under `stridekit.numpy`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("stridekit.numpy.") or name.startswith("stridekit.numpy._"):
            return None
        loader: Any = self
        return importlib.util.find_spec(name.removeprefix("stridekit.")) and ModuleSpec(name, loader)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Python's import returns whatever `sys.modules` holds once this method has run.
        sys.modules[module.__name__] = importlib.import_module(module.__name__.removeprefix("stridekit."))
