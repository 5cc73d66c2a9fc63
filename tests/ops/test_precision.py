"""A scaling between 64-bit integers is exact or refused, whichever of its terms takes it past 2**53."""

import pytest

import stridekit as sk

SCALINGS = [
    lambda x, **factors: sk.reorder(x, "a", "a", dtype="i8", **factors),
    lambda x, **factors: sk.rearrange(x, "a -> a", dtype="i8", **factors),
    lambda x, **factors: sk.collate([x], dtype="i8", **factors)[0],
]


@pytest.mark.parametrize("scaled", SCALINGS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("dtype", "scale", "shift"), [("i8", 1, 2**52), ("i8", 3, 2**40 + 2), ("i8", 1, 0), ("i4", 2**22, 2**52)]
)
def test_the_last_exact_value_and_the_first_refused(scaled, sign, dtype, scale, shift):
    first_refused = -(-(2**53 - shift) // scale)
    factors = {"scale": scale, "shift": sign * shift}
    last = sign * (first_refused - 1)
    assert scaled(sk.to_copy([0, last], dtype), **factors).tolist() == [sign * shift, last * scale + sign * shift]
    with pytest.raises(ValueError, match=r"may reach 2\*\*53"):
        scaled(sk.to_copy([0, sign * first_refused], dtype), **factors)


@pytest.mark.parametrize("scaled", SCALINGS)
def test_a_shift_counts_also_where_the_dtype_alone_would_be_safe(scaled):
    with pytest.raises(ValueError, match=r"may reach 2\*\*53"):
        scaled(sk.to_copy([2**31 - 1], "i4"), scale=2**22 - 1, shift=2**52)
