"""A kernel that writes nothing must not pass, however lucky its memory."""

import numpy as np
import pytest
from oracles import assert_same
from poison import POISON
from trials import check_call

import stridekit as sk

SIZES = [1, 100, 5000, 1 << 18, 1 << 22]


@pytest.fixture
def idle_kernel():
    """The CPU's copy, as a function that runs one call with no copy at all."""
    cpu = sk.get_backend("cpu")
    copy = cpu.primitives["copy"]

    def idly(call):
        cpu.primitive("copy", replace=True)(lambda pairs, conversion: None)
        try:
            return call()
        finally:
            cpu.primitive("copy", replace=True)(copy)

    return idly


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("value", [0, 7])
def test_a_kernel_that_writes_nothing_fails_at_every_size(size, value, idle_kernel):
    x = np.full(size, value, np.uint8)
    for call in (lambda: sk.copy(x), lambda: sk.copy(x, out=sk.empty_like(x))):
        assert_same(call(), x)  # It dies, and leaves the right answer in memory for the next.
        assert (idle_kernel(call) == POISON).all()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_the_usual_path_is_poisoned_too(size, backend):
    place, x = sk.get_backend(backend).driver, np.zeros(size, np.uint8)
    sk.copy(x)
    assert (place.allocate(place.view(x).dense(x.dtype, None)).array == POISON).all()


def test_the_random_calls_notice_it(idle_kernel):
    with pytest.raises(AssertionError, match="differ"):
        idle_kernel(lambda: [check_call("copy", seed) for seed in range(5)])
