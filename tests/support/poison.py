"""New results start as poison. Else recycled memory could hold the right answer before a kernel has written any."""

import numpy as np

import stridekit as sk
from stridekit.backends.cpu.primitives import KernelDriver

POISON = 0xA5


def poisoned(array):
    """A new array, with all its elements spoilt."""
    if array.itemsize and not array.dtype.hasobject:
        array.view(f"V{array.itemsize}")[...] = np.void(bytes([POISON]) * array.itemsize)
    return array


class PoisoningDriver(KernelDriver):
    def allocate(self, layout):
        made = super().allocate(layout)
        poisoned(made.array)
        return made

    def small_copy(self, source, out):
        return filled_again(super().small_copy, source, out=out)

    def small_join(self, items, stacks, out):
        return filled_again(super().small_join, items, stacks, out=out)

    def small_take(self, table, indices, wraps, out):
        return filled_again(super().small_take, table, indices, wraps, out=out)


def filled_again(fill, *arguments, out):
    result = fill(*arguments, out)
    if result is None or out is not None:
        return result
    return fill(*arguments, poisoned(result))  # This is None if another thread has spoilt an index meanwhile.


def poison_new_arrays():
    """For the rest of the process, without taking any op off its usual path."""
    cpu = sk.get_backend("cpu")
    for backend in (cpu, sk.get_backend("numpy")):
        allocate = backend.primitives["allocate"]
        backend.primitives["allocate"] = lambda *arguments, allocate=allocate: poisoned(allocate(*arguments))
    cpu.use_driver(PoisoningDriver(cpu))
