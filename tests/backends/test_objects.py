"""Objects and text, which the CPU backend hands to NumPy whole."""

import numpy as np
import pytest
from calls import CALLS
from draws import Draw
from oracles import assert_same

import stridekit as sk
from stridekit.backends import reference


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()], ids=["object", "string"])
@pytest.mark.parametrize("op", ["index_select", "gather", "gather_slices", "cat", "stack", "split_copy"])
def test_random_calls_move_objects_as_they_move_numbers(op, dtype):
    def numbered(x):
        return np.arange(x.size).reshape(x.shape[::-1]).T if seed % 2 else np.arange(x.size).reshape(x.shape)

    for seed in range(60):
        arguments = {name: v for name, v in CALLS[op](Draw(seed, 0)).arguments.items() if name != "dtype"}
        name, data = next(iter(arguments.items()))
        numbers = [numbered(x) + place for place, x in enumerate(data)] if name == "arrays" else numbered(data)
        objects = [np.asarray(x).astype(dtype) for x in numbers] if name == "arrays" else numbers.astype(dtype)
        got, wanted = (getattr(sk, op)(**{**arguments, name: x}) for x in (objects, numbers))
        for one, other in zip(got, wanted, strict=True) if op == "split_copy" else [(got, wanted)]:
            assert_same(one, other.astype(dtype))


def test_a_bad_index_among_objects():
    with pytest.raises(IndexError, match="the value 2"):
        sk.index_select(np.array([None, 1]), 0, [0, 2])


def test_many_parts_and_picks_take_one_call(monkeypatch):
    for name in ("copy", "gather"):
        monkeypatch.delattr(reference, name)
    words = [np.array(["x" * (1 + n % 7)] * 2, ">U9" if n == 5 else None) for n in range(50)]
    objects = [word.astype(object) for word in words]
    assert_same(sk.cat(words), np.concatenate(words))
    assert_same(sk.stack(words, 1), np.stack(words, 1))
    assert_same(sk.cat(objects), np.concatenate(objects))
    assert_same(sk.index_select(np.array(objects), 0, [7, -1]), np.array(objects)[[7, -1]])
