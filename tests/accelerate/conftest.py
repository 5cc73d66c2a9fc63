import pytest
from poison import PoisoningDriver

import stridekit as sk
from stridekit._accelerate.hooks import all_hooks


@pytest.fixture
def jobs():
    """It grows with each job that the CPU backend is given."""
    with sk.accelerate():
        for hook in all_hooks():
            hook.is_checked = True  # On an untested NumPy, a hook's first check would add jobs of its own.
    cpu, seen = sk.get_backend("cpu"), []

    def noting(name):
        return lambda self, *given: (seen.append(name), getattr(PoisoningDriver, name)(self, *given))[1]

    names = ("allocate", "small_copy", "small_join", "small_take", "move", "copy", "gather", "triangle", "primitive")
    cpu.use_driver(type("Spy", (PoisoningDriver,), {name: noting(name) for name in names})(cpu))
    yield seen
    cpu.use_driver(PoisoningDriver(cpu))
