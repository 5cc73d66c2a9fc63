"""Every op against its oracle, on random calls. `fuzz.py` runs the same calls by the million."""

import zlib

import numpy as np
import pytest
from calls import CALLS
from engines import ENGINES, running_on
from sequences import check_sequence
from trials import check_call, check_strategies

import stridekit as sk


@pytest.mark.parametrize("op", CALLS)
def test_random_calls(op, engine):
    first = zlib.crc32(f"{op} {engine}".encode()) << 16
    for seed in range(first, first + 150):
        check_call(op, seed)


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("name", ENGINES[1:])
def test_every_legal_strategy(op, name):
    first = zlib.crc32(f"{name} {op}".encode()) << 16
    with running_on(name):
        for seed in range(first, first + 6):
            check_strategies(op, seed, big_share=0)


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("name", ENGINES[-3:])
def test_sequences_of_calls_that_differ_in_one_argument(op, name):
    first = zlib.crc32(f"{op} after {name}".encode()) << 16
    with running_on(name):
        for seed in range(first, first + 20):
            check_sequence(op, seed)


def test_every_op_is_drawn():
    ops = {name for name in sk.__all__ if type(getattr(sk, name)) is type(sk.copy)}
    assert ops - CALLS.keys() == {"add", "empty", "empty_like", "empty_strided", "empty_affine_quantized"}


def flip_last_byte(result, x):
    if result.size and result.itemsize:
        result[(-1,) * result.ndim + (None, ...)].view(np.uint8)[-1] ^= 1


def flip_byte_before(result, x):
    if result.size and result.base is not None and result.flags.c_contiguous:
        start = result.ctypes.data - result.base.ctypes.data
        result.base[max(start - 1, 0)] ^= 1


def change_input(result, x):
    if isinstance(x, np.ndarray) and x.flags.writeable:
        flip_last_byte(x, None)


@pytest.mark.parametrize("damage", [flip_last_byte, flip_byte_before, change_input])
def test_the_checks_notice_one_wrong_bit(damage, monkeypatch):
    copy = sk.copy

    def faulty(x, *, out=None):
        result = copy(x, out=out)
        damage(result, x)
        return result

    monkeypatch.setattr(sk, "copy", faulty)
    with pytest.raises(AssertionError, match=r"differ|changed"):
        for seed in range(100):
            check_call("copy", seed)
