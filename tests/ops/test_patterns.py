"""What the random calls of `pad`, `roll` and `repeat_interleave` do not reach."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import stridekit as sk


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
@pytest.mark.parametrize("extent", [1, 2, 3, 5])
def test_pad_gives_numpys_result_at_every_width(mode, extent):
    x = np.arange(1, extent * 2 + 1).reshape(extent, 2)
    for width in range(30):
        assert np.array_equal(sk.pad(x, width, mode), np.pad(x, width, mode))


@pytest.mark.parametrize(
    ("mode", "torchs"), [("constant", "constant"), ("edge", "replicate"), ("reflect", "reflect"), ("wrap", "circular")]
)
def test_negative_widths_crop_as_in_pytorch(mode, torchs):
    torch = pytest.importorskip("torch")
    x = np.arange(1.0, 11).reshape(1, 2, 5)
    compared = 0
    for pair in itertools.product(range(-7, 5), repeat=2):
        if mode == "wrap" and max(pair) > 5 + min(pair):  # PyTorch wraps once at most, and else reads old memory.
            continue
        try:
            expected = torch.nn.functional.pad(torch.from_numpy(x), pair, torchs).numpy()
        except RuntimeError:
            continue
        assert np.array_equal(sk.pad(x, {-1: pair}, mode), expected), pair
        compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    ("pair", "mode", "reason"),
    [
        ((-3, -3), "reflect", "crops more than the 5"),
        ((-6, 3), "constant", "crops more than the 5"),
        ((-5, 2), "wrap", "crops all"),
    ],
)
def test_pad_refuses_to_crop_too_much(pair, mode, reason):
    with pytest.raises(ValueError, match=reason):
        sk.pad(np.arange(5), [pair], mode)


def test_many_dims_at_once():
    x = np.arange(2**8).reshape((2,) * 8)
    assert np.array_equal(sk.pad(x, 1, "symmetric"), np.pad(x, 1, "symmetric"))
    assert np.array_equal(sk.pad(x, 1, value=9), np.pad(x, 1, constant_values=9))
    x = np.arange(2**18).reshape((2,) * 18)
    assert np.array_equal(sk.roll(x, [1] * 18, range(18)), np.flip(x))


@pytest.mark.parametrize(
    ("dtype", "value", "held"),
    [
        ("u8", 2**64 - 1, 2**64 - 1),
        ("i2", 3.0, 3),
        (">i4", np.array(-5), -5),
        ("?", 1, True),
        ("f2", 0.1, 0.0999755859375),
        ("f4", -np.inf, -np.inf),
        ("c8", 2j, 2j),
        (ml_dtypes.bfloat16, 257, 256),
        ("U3", "ab", "ab"),
        ("U1", 0, "0"),
        ("V2", 0, b"\0\0"),
        ("m8[s]", np.timedelta64("NaT", "s"), None),
        ("i4,f4", (1, 2.5), (1, 2.5)),
        ("O", [1, 2], [1, 2]),
    ],
)
def test_pad_values(dtype, value, held):
    assert sk.pad(np.zeros(2, dtype), 1, value=value).tolist()[::3] == [held, held]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("u1", value) for value in (256, -1, np.int64(300), 0.5, np.nan, "3")),
        ("?", 2),
        ("f2", 1e6),
        (ml_dtypes.float8_e4m3fn, 500.0),
        (ml_dtypes.int4, 9),
        ("U1", "ab"),
    ],
)
def test_pad_refuses_a_value_that_the_dtype_would_change(dtype, value):
    with pytest.raises(ValueError, match="pad: value is"):
        sk.pad(np.zeros(2, dtype), 1, value=value)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sk.pad([1.0], 1, value=1j), TypeError, "value is 1j"),
        (lambda: sk.pad([1.0], 1, value=None), TypeError, "value is None"),
        (lambda: sk.pad([1.0], 1, value=np.ones(1)), TypeError, "must be a scalar"),
        (lambda: sk.pad([1], 1, "edge", 5), ValueError, "only mode='constant' takes one"),
        (lambda: sk.pad([1], (1, 2)), ValueError, r"a \(before, after\) for each"),
        (lambda: sk.pad([1], {0: (1, 1), -1: (2, 2)}), ValueError, "names dim 0 twice"),
        (lambda: sk.pad([[]], 1, "wrap"), ValueError, "dim 1 of x is empty"),
        (lambda: sk.pad([1], 2**62), ValueError, "does not fit 64 bits"),
        (lambda: sk.tile([1, 2], 2**62), ValueError, "does not fit 64 bits"),
        (lambda: sk.repeat_interleave([1, 2], [2**62, 2**62]), ValueError, "more than 64 bits"),
        (lambda: sk.repeat_interleave([1, 2], [2**62, 1]), ValueError, "overflows 64 bits"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["O", np.dtypes.StringDType()])
@pytest.mark.parametrize("counts", [[1, 2], [9, 30]])
def test_uneven_repeats_of_references(dtype, counts):
    words = ["a" * 40, "b" * 400]
    result = sk.repeat_interleave(np.array(words, dtype), counts)
    assert result.tolist() == words[:1] * counts[0] + words[1:] * counts[1]


@pytest.mark.parametrize("counts", [np.arange(90_000) % 4, [70_000, 0, 61_072, 5], [0, 0, 1 << 16, 0]])
def test_uneven_repeats_across_blocks_of_indices(counts):
    x = np.arange(len(counts) * 4).reshape(-1, 4)
    assert np.array_equal(sk.repeat_interleave(x, counts, 0), x.repeat(counts, 0))
