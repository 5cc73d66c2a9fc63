"""Makes NumPy itself use stridekit's kernels. This file imports nothing, so that the launcher starts quickly.

These files hook NumPy:

- `switch.py` has `accelerate`, which counts who has asked for the hooks.
- `hooks.pyx` has the hooks, and puts them in and takes them out.
- `rules.pxd` estimates whether a call is large enough for an attempt.
- `reshapes.pxd` finishes a large reshape that gives a view, without an attempt.
- `methods.pyx` has the attempts for the methods of `ndarray`. Those for NumPy's functions are in `stridekit/numpy/`.
- `subscripts.pyx` has the attempts for ``x[key]`` and ``x[key] = value``.

These files run a whole program under `accelerate`:

- `launcher.py` is ``python -m stridekit``. It starts the program in a new interpreter, with `startup/` on its path.
- `command_line.py` reads the command that started this interpreter.
- `windows.py` stands in for `exec` on Windows.
- `startup/` runs in that new interpreter and in its children, and enters `accelerate` once they have imported NumPy.
"""

LEAST_BYTES = 1 << 19  # A call that moves fewer bytes is too short to repay the fixed cost of an attempt.
