"""The ways to turn on NumPy's hooks. This file imports nothing, so that the launcher starts quickly.

- `switch.py` has `accelerate`, which counts who has asked for the hooks.
- `launcher.py` is ``python -m stridekit``. It starts the program in a new interpreter, with `startup/` on its path.
- `command_line.py` reads the command that started this interpreter.
- `windows.py` stands in for `exec` on Windows.
- `startup/` runs in that new interpreter and in its children, and enters `accelerate` once they have imported NumPy.
"""

LEAST_BYTES = 1 << 19  # A call that moves fewer is over before an attempt could gain its fixed cost back.
