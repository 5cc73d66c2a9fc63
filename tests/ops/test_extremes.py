"""Arguments at the far ends of what NumPy and the primitives allow."""

import weakref
from collections import deque

import numpy as np
import pytest

import stridekit as sk
import stridekit.numpy as snp


@pytest.mark.parametrize("kind", ["S0", "U0"])
@pytest.mark.parametrize(
    "call",
    [
        sk.copy,
        sk.tril,
        lambda x: sk.cat([x, x], 1),
        lambda x: sk.stack([x, x]),
        lambda x: sk.unbind_copy(x)[0],
        lambda x: sk.index_select(x, 0, [1, 0]),
        lambda x: snp.concatenate([x, x]),
        lambda x: snp.take(x, [1, 0], 0),
    ],
)
def test_strings_of_length_0(kind, call):
    x = np.zeros((40, 40), [("empty", kind), ("other", "i4")])["empty"]
    np.full(x.size * 8, 65, "u1")  # Leaves dirt for the result to be made in.
    result = call(x)
    assert result.flags.c_contiguous and not any(result.tobytes())


def test_an_index_into_more_than_2_to_the_62():
    x = np.broadcast_to(np.uint8(1), 2**62 + 9)
    assert sk.index_select(x, 0, [0, 2**62 + 1, -(2**62)], out=np.zeros(3, "u1")).tolist() == [1, 1, 1]


def test_more_elements_of_no_bytes_than_64_bits_count():
    with pytest.raises(ValueError, match=r"view_copy: x has shape .* overflows"):
        sk.view_copy(np.ndarray((2**32, 2**32), "V0"), (-1,))


@pytest.mark.parametrize(
    ("source", "target", "working", "rule", "expected"),
    [
        ("f8", "f4", "f4", "round", [3, 5, 7, 9]),
        ("f4", "f4", "f2", "round", [3, 5, 7, 9]),
        ("f4", "i4", "f4", "quantize", [1, 2, 3, 3]),
        ("f4", "f4", "f4", "quantize", [1, 2, 3, 3]),
        ("i1", "i1", "f4", "dequantize", [0, 2, 4, 6]),
    ],
)
def test_the_copy_primitive_takes_conversions_that_no_op_asks_for(source, target, working, rule, expected):
    cpu, result = sk.get_backend("cpu"), np.empty(4, target)
    scale, shift = (cpu.view(np.full(4, value, working)) for value in (2, 1))
    pair = cpu.view(result), cpu.view(np.arange(1, 5).astype(source))
    cpu.primitives["copy"]([pair], sk.Conversion(rule, scale, shift))
    assert result.tolist() == expected


def test_masks_in_other_containers_are_not_lost():
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1, 2], mask=[0, 1])

    for x in (Holder(), deque([np.ma.zeros(2)])):
        with pytest.raises(TypeError, match="masked"):
            sk.copy(x)


def test_a_value_that_overflows_in_numpys_conversion():
    with pytest.raises(ValueError, match=r"to_copy: .*300"):
        sk.to_copy(np.array([300], object), "uint8")


def test_none_is_not_taken_for_float64():
    with pytest.raises(TypeError, match="quantize_dynamic: dtype is None"):
        sk.quantize_dynamic([1.0], dtype=None)


def test_any_iterable_of_arrays_reaches_an_override():
    class Toy: ...

    sk.register_backend(np.str_("iterated"), Toy).impl("cat")(lambda arrays, *rest, **more: len(arrays))
    try:
        assert sk.cat(Toy() for _ in range(3)) == 3
    finally:
        sk.unregister_backend("iterated")


def test_stridekit_numpy_falls_back_under_a_backend_without_primitives():
    sk.register_backend("bare", np.ndarray)
    try:
        with sk.use_backend("bare"):
            assert snp.take(np.arange(5000), [7, 3]).tolist() == [7, 3]
    finally:
        sk.unregister_backend("bare")


def test_ops_take_weak_references():
    assert weakref.ref(sk.cat)() is sk.cat


def test_the_gather_primitive_refuses_to_move_bytes_between_two_dtypes():
    cpu = sk.get_backend("cpu")
    target, source = cpu.view(np.zeros(3, "c8")), cpu.view(np.ones(3, "c16"))
    with pytest.raises(TypeError, match="needs one dtype"):
        cpu.primitives["gather"](target, source, ())
