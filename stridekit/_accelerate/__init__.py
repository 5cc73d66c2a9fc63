"""Makes NumPy itself use stridekit's kernels and threads. This file imports little, for the launcher's sake.

These files hook NumPy:

- `switch.py` has `accelerate`, which counts who has asked for the hooks.
- `hooks.pyx` has the hooks, and puts them in and takes them out.
- `rules.pxd` and `keys.pxd` tell the large calls from the small ones, which go straight on to NumPy.
- `signatures.pxd` lets a hook recognise a large call that it has left to NumPy before.
- `reshapes.pxd` finishes a large reshape that gives a view, without an attempt.
- `offers.pyx` offers a large call to its attempt. `checks.py` tests an attempt first on a NumPy that is new to us.
- `profiles.py` lists what became of the large calls.

These files have the attempts that move data. Those for NumPy's functions are in `stridekit/numpy/`.

- `methods.pyx` is for the methods of `ndarray`, `subscripts.pyx` for ``x[key]``, and `files.py` for writes to files.

These files have the attempts that compute. The engine walks the memory, and NumPy's own inner loops do the arithmetic.

- `loops.pyx` gets those loops from NumPy, and knows what their bits depend on.
- `elementwise.pyx` is for ufuncs, `reductions.pyx` and `folds.pxd` for reductions, and `lanes.pyx` for sorts and
  other work along an axis.
- `threads.pyx` shares calls of NumPy among the threads, where NumPy does not hand out a loop.

These files run a whole program under `accelerate`:

- `launcher.py` is ``python -m stridekit``. It starts the program in a new interpreter, with `startup/` on its path.
- `command_line.py` reads the command that started this interpreter.
- `windows.py` stands in for `exec` on Windows.
- `startup/` runs in that new interpreter and in its children, and enables `accelerate` once they have imported NumPy.
"""

# A call that moves fewer bytes is too short to repay the fixed cost of an attempt. If tests set this to 0, every call
# is attempted, whether that pays or not.
LEAST_BYTES = 1 << 19
NEWEST_TESTED_NUMPY = (2, 6)
OPEN_PROFILES: list[object] = []


def is_tested(numpy_version: str) -> bool:
    """Return whether the hooks have been tested with this NumPy on real CPUs of this kind."""
    from stridekit._engine.control import current_isa

    major, minor = numpy_version.split(".")[:2]
    return (int(major), int(minor)) <= NEWEST_TESTED_NUMPY and current_isa() != "neon"
