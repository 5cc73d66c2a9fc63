"""An axis of `rearrange` may be named like one of its keywords."""

import inspect

import numpy as np
import pytest
from optional import skip_without

import stridekit as sk

PARAMETERS = inspect.signature(sk.rearrange).parameters
NAMES = [*PARAMETERS, "backend"]
X = np.arange(48, dtype="f4").reshape(12, 4)
EXPECTED = X.reshape(6, 2, 4).transpose(0, 2, 1).reshape(6, 8)


@pytest.mark.parametrize("backend", ["cpu", "meta", "dask", "vulkan"])
@pytest.mark.parametrize("name", NAMES)
def test_an_integer_is_the_size_of_the_axis(name, backend):
    if backend in ("dask", "vulkan"):
        skip_without(backend)
    x = sk.to_copy(X, backend=backend)
    two = np.array(2) if backend == "cpu" else np.int64(2)
    for sizes in ({name: 2}, {name: two, "c": 6}, {"c": 6}):
        result = sk.rearrange(x, f"(c {name}) w -> c (w {name})", **sizes)
        assert (result.shape, result.dtype) == (EXPECTED.shape, EXPECTED.dtype)
        if backend != "meta":
            assert np.array_equal(sk.to_copy(result, backend="cpu"), EXPECTED)


@pytest.mark.parametrize("name", NAMES)
def test_tensors_and_repeats(name):
    torch = pytest.importorskip("torch")
    import stridekit.torch as skt

    assert torch.equal(skt.rearrange(torch.tensor([1, 2]), f"w -> (w {name})", **{name: 2}), torch.tensor([1, 1, 2, 2]))


@pytest.mark.parametrize("name", ["scale", "shift"])
def test_a_number_that_could_be_either_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is 2.0, and the pattern has an axis '{name}'"):
        sk.rearrange(X, f"(c {name}) w -> c (w {name})", c=6, **{name: 2.0})
    with pytest.raises(ValueError, match=f"{name}=255 makes it 255"):
        sk.rearrange(X, f"{name} w -> w {name}", **{name: 255})


def test_what_can_be_no_size_keeps_its_meaning():
    out = np.empty((4, 12), "f8")
    assert sk.rearrange(X, "out scale -> scale out", scale=0.5, out=out) is out
    assert np.array_equal(out, X.T / 2)
    assert np.array_equal(sk.rearrange(X, "h scale -> h scale", scale=[1, 2, 3, 4], along="scale"), X * [1, 2, 3, 4])
