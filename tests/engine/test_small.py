"""Small calls take a short way on the CPU. The numpy backend has none, and must end the same, errors included."""

import numpy as np
import pytest

import stridekit as sk

DTYPES = ["u1", "f4", "i8", "c16", "?", ">i2", np.dtype("f8", metadata={"a": 1}), "U2"]


def drawn_array(rng, shape, dtype):
    """Mostly contiguous."""
    step = rng.choice([1, 1, 1, 1, 1, 2, -1])
    return (
        np.asarray(rng.integers(0, 99, [2 * extent for extent in shape]))
        .astype(dtype)
        .ravel()[::step][: np.prod(shape, dtype=int)]
        .reshape(shape)
    )


def drawn_call(rng):
    """An op, its arguments, and one array among them."""
    dtype, shape = DTYPES[rng.integers(len(DTYPES))], rng.choice([0, 1, 1, 2, 3, 3, 5], rng.integers(4)).tolist()
    x = drawn_array(rng, shape, dtype)
    indices = drawn_array(rng, rng.integers(1, 3, rng.integers(3)), rng.choice(["i8", "i8", "i8", "i4", ">i8", "u8"]))
    indices[...] = rng.choice([0, 0, 0, 0, 1, 1, 2, -1, -6, 5], indices.shape)
    others = [shape, shape, shape, [2, *shape[1:]], [*shape, 1], shape[::-1]]
    items = [x, drawn_array(rng, others[rng.integers(6)], dtype if rng.random() < 0.9 else "i1")]
    calls = [
        (sk.copy, x),
        (sk.permute_copy, x, rng.permutation(x.ndim).tolist()),
        (sk.cat, items),
        (sk.stack, items),
        (sk.embedding, x, indices),
        (sk.index_select, x, 0, indices),
        (sk.index, x, indices),
    ]
    return *calls[rng.integers(len(calls))], x


def drawn_out(rng, like, x):
    out = drawn_array(rng, like.shape, like.dtype)
    kind = rng.integers(8)
    if kind == 0:
        out.flags.writeable = False
    if kind < 4 or x.base is None or x.base.size <= like.size or x.dtype != like.dtype:
        return out[None] if kind == 1 else out
    return x.base.ravel()[1 : 1 + like.size].reshape(like.shape)  # It overlaps the input.


def outcome(seed):
    rng = np.random.default_rng(seed)
    op, *arguments, x = drawn_call(rng)
    facts = []
    try:
        new = op(*arguments)
        facts += [new.tolist(), new.shape, new.dtype, new.dtype.metadata, new.flags.c_contiguous, new.flags.owndata]
        out = drawn_out(rng, new, x)
        facts += [op(*arguments, out=out) is out, out.tolist(), x.tolist()]
    except (ValueError, TypeError, IndexError) as error:
        facts.append(type(error))
    return facts


@pytest.mark.parametrize("count", [64, 65, 256, 257, 4096, 4097])
@pytest.mark.parametrize("width", [3, 63, 64, 1024, 1025])
def test_rows_on_both_sides_of_the_short_ways_limits(count, width):
    rng = np.random.default_rng(0)
    table, index = rng.integers(0, 256, (50, width), "u1"), rng.integers(-50, 50, count)
    out = sk.index_select(table, 0, index)
    assert np.array_equal(out, table[index])
    with pytest.raises(IndexError, match="50"):
        sk.index_select(table, 0, np.append(index[1:], 50), out=out)
    assert np.array_equal(out, table[index])


@pytest.mark.parametrize("batch", range(4))
def test_the_short_way_ends_as_the_long_one(batch):
    for seed in range(500 * batch, 500 * batch + 500):
        with sk.use_backend("numpy"):
            expected = outcome(seed)
        assert outcome(seed) == expected, seed
