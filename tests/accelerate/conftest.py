import pytest
from poison import PoisoningDriver

import stridekit as sk


@pytest.fixture
def jobs():
    """It grows with each job that the CPU backend is given."""
    cpu, seen = sk.get_backend("cpu"), []

    def noting(name):
        return lambda self, *given: (seen.append(name), getattr(PoisoningDriver, name)(self, *given))[1]

    names = ("allocate", "small_copy", "small_join", "small_take", "move", "copy", "gather", "triangle", "primitive")
    cpu.use_driver(type("Spy", (PoisoningDriver,), {name: noting(name) for name in names})(cpu))
    yield seen
    cpu.use_driver(PoisoningDriver(cpu))
