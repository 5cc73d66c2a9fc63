"""Loads the compiled modules of the Python layer, which are all linked into one library.

`_compiled.txt` lists their sources, each after all that it imports. `meson.build` reads the same list.
"""

import importlib
import importlib.util
import os
import sys


def load(of_numpy: bool) -> None:
    """Those of `stridekit.numpy`, or all the others."""
    try:
        library = importlib.import_module("stridekit._layer").__file__
    except ModuleNotFoundError as error:
        if error.name != "stridekit._layer":
            raise
        raise ImportError(
            "this is stridekit's source, which is not built: run `make demo` or `pip install .` in the checkout, "
            "and start Python from another folder or with -P"
        ) from None
    with open(os.path.join(os.path.dirname(__file__), "_compiled.txt"), encoding="ascii") as listing:
        sources = [line.split()[0] for line in listing if line.startswith("numpy/") == of_numpy]
    for source in sources:
        name = "stridekit." + source.partition(".")[0].replace("/", ".")
        spec = importlib.util.spec_from_file_location(name, library)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        package, _, last = name.rpartition(".")
        setattr(importlib.import_module(package), last, module)


load(of_numpy=False)
