"""The `meta` backend says what the CPU would give, and holds nothing."""

import tracemalloc

import numpy as np
import pytest
from calls import CALLS, invoke, is_python_numbers
from draws import Draw

import stridekit as sk


def on_meta(array):
    return sk.get_backend("meta").call("from_numpy", np.asarray(array), 0)


def described(result):
    return [(array.shape, array.dtype, array.size and array.strides) for array in result]


@pytest.mark.parametrize("op", CALLS)
def test_random_calls_give_the_shape_dtype_and_strides_of_the_cpu(op, no_reports):
    for seed in range(30):
        arguments = CALLS[op](Draw(seed, 0)).arguments
        data = {
            name: [on_meta(item) for item in value] if name == "arrays" else on_meta(value)
            for name, value in arguments.items()
            if name in (*getattr(sk, op).data, "arrays") and not is_python_numbers(value)
        }
        real, meta = invoke(op, arguments), invoke(op, arguments | data)
        if not isinstance(real, tuple):
            real, meta = [real], [meta]
        real, meta = ([array for array in arrays if not isinstance(array, int)] for arrays in (real, meta))
        assert described(meta) == described(real)
        assert all(sk.backend_of(array) == "meta" for array in meta)


def test_nothing_is_allocated():
    huge = np.broadcast_to(np.float32(1), (2**10, 2**10, 2**20))
    tokens = np.broadcast_to(np.int32(1), (2**12, 2**12))
    sk.to_copy(sk.empty(1, backend="meta"), "int4")  # What the first use imports does not count.
    tracemalloc.start()
    try:
        x = sk.to_copy(huge, backend="meta")
        results = [
            sk.reorder(huge, "abc", "Bac12b", scale=2, backend="meta"),
            sk.cat([x, x], 1),
            sk.add(x, x),
            sk.embedding(sk.select_copy(x, 0, 0), tokens),
            sk.pack_int4(sk.to_dim_order_copy(x, (2, 1, 0), dtype="int4")),
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [result.nbytes for result in results] == [1032 * 2**32, 2**43, 2**42, 2**46, 2**39]
    assert peak < 2**20


def test_it_sizes_an_out():
    x = np.ones((2, 3, 4, 5), "uint8")
    like = sk.to_copy(sk.to_copy(x, backend="meta"), "float16", memory_format="channels_last")
    out = sk.empty_like(like, backend="cpu")
    assert sk.to_copy(x, out=out) is out and out.strides == like.strides == (120, 2, 30, 6)


def test_values_cannot_be_read():
    x = sk.empty(3, backend="meta")
    with pytest.raises(NotImplementedError, match="to_copy: backend 'meta' holds no values"):
        sk.to_copy(x, backend="cpu")
    with pytest.raises(TypeError, match="holds no values"):
        np.asarray(x)
