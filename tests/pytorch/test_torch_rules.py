"""`stridekit.torch` beside PyTorch itself, on random keys and on every pair of dtypes."""

import itertools
import random

import numpy as np
import pytest

import stridekit as sk

torch = pytest.importorskip("torch")
skt = pytest.importorskip("stridekit.torch")
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = "bool uint8 int8 int16 int32 int64 uint16 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [getattr(torch, name) for name in NAMES.split()]
REFUSALS = (RuntimeError, TypeError, IndexError, ValueError)


def assert_same(ours, theirs, note=None):
    assert (ours.dtype, ours.shape, ours.tolist()) == (theirs.dtype, theirs.shape, theirs.tolist()), note


@pytest.fixture(params=[torch.float32, torch.float64], ids=str)
def default_dtype(request):
    torch.set_default_dtype(request.param)
    yield request.param
    torch.set_default_dtype(torch.float32)


def random_part(rng):
    """Every dim has the extent 3, so that most parts fit wherever they land."""
    kind = rng.choice(["integer", "integer", "slice", "indices", "indices", "mask", "other"])
    if kind == "integer":
        return rng.choice([int, np.int64, np.uint8, torch.tensor, np.array])(rng.randrange(3))
    if kind == "slice":
        return slice(rng.choice([None, 1, -2]), rng.choice([None, None, 2, 9]), rng.choice([None, 1, 2]))
    if kind == "other":
        return rng.choice([None, ..., ..., True, False, -1, [], torch.tensor(True), torch.tensor(1, dtype=torch.uint8)])
    if kind == "indices":
        shape = rng.choice([(1,), (2,), (2,), (2, 1), (1, 2)])
        array = np.array([rng.randrange(-3, 3) for _ in range(np.prod(shape))], rng.choice(["i4", "i8"]))
    else:
        shape = rng.choice([(3,), (3,), (3, 3)])
        array = np.zeros(np.prod(shape), rng.choice(["?", "u1"]))
        array[rng.sample(range(array.size), 2)] = 2
        if len(shape) > 1:  # PyTorch miscounts the dims of any other kind of mask.
            return torch.tensor(array.reshape(shape))
    return rng.choice([torch.tensor, torch.tensor, np.array, np.ndarray.tolist])(array.reshape(shape))


def random_case(seed):
    rng = random.Random(seed)
    rank = rng.randrange(1, 6)
    parts = [random_part(rng) for _ in range(rng.randrange(1, rank + 2))]
    if sum(part is ... for part in parts) > 1:
        parts = [part for part in parts if part is not ...] + [...]
    key = rng.choice([tuple(parts), tuple(parts), tuple(parts), parts, parts[0]])
    return rng, torch.arange(3**rank).reshape([3] * rank), key


def test_random_keys():
    compared = 0
    for seed in range(4000):
        rng, x, key = random_case(seed)
        try:
            expected = x[key]
        except REFUSALS:
            continue
        compared += 1
        assert_same(skt.index(x, key), expected, (seed, key))
        # The value depends only on the place, so it does not matter which of two repeated indices wins.
        value = rng.choice([-7, 2.5, torch.tensor(-3), -expected, -expected[None], expected * -0.5])
        ours = x.clone()
        theirs = x.clone()
        try:
            theirs[key] = value
        except REFUSALS:
            continue
        assert skt.assign(ours, key, value) is ours
        assert_same(ours, theirs, (seed, key))
    assert compared > 2000


def test_the_top_level_keeps_numpys_rules():
    x = torch.arange(24).reshape(2, 3, 4)
    key = (0, slice(None), torch.tensor([1, 2]))
    assert (sk.index(x, key).shape, skt.index(x, key).shape) == ((2, 3), (3, 2))
    assert sk.cat([x, x.half()]).dtype == sk.where(x > 1, 0.0, 1.0).dtype == np.float64


def test_what_pytorch_reads_otherwise_is_refused():
    x = torch.arange(6)
    with pytest.raises(TypeError, match=r"^index: key has a negative step"):
        skt.index(x, slice(None, None, -1))
    with pytest.raises(TypeError, match=r"^as_strided_copy: storage_offset is given"):
        skt.as_strided_copy(x[2:], (2,), (1,), 2)
    assert_same(skt.as_strided_copy(x[2:], (2,), (2,)), torch.as_strided_copy(x[2:], (2,), (2,)))
    with pytest.raises(TypeError, match="mask whose dims PyTorch miscounts"):
        skt.index(x.view(1, 2, 3), (np.ones((1, 2), bool), ..., 0))
    with pytest.raises(IndexError, match=r"^index: index 5 is out of"):
        skt.index(x.view(2, 3), (5, [0]))


def operands():
    vectors = [torch.tensor([1.7, 0, 100.1], dtype=torch.float64).to(dtype) for dtype in DTYPES]
    numbers = [True, 3, 0.1, 2j, np.float32(0.3), np.int8(2)]
    return [*vectors, *[vector[0] for vector in vectors], *numbers, [1, 2, 3], [0.1, 2, 3], [True, False, True]]


def as_torch_takes(value):
    return torch.tensor(value) if isinstance(value, list) else value


@pytest.mark.usefixtures("default_dtype")
@pytest.mark.parametrize("name", ["where", "add", "cat", "stack"])
def test_promotion(name):
    mask = torch.tensor([True, False, True])
    call = {
        "where": lambda library, a, b: library.where(mask, a, b),
        "add": lambda library, a, b: library.add(a, b),
        "cat": lambda library, a, b: library.cat([a, b]),
        "stack": lambda library, a, b: library.stack([a, b]),
    }[name]
    compared = 0
    for a, b in itertools.product(operands(), repeat=2):
        try:
            expected = call(torch, as_torch_takes(a), as_torch_takes(b))
        except REFUSALS:
            continue
        compared += 1
        assert_same(call(skt, a, b), expected, (a, b))
    assert compared > 200


def test_dtypes_that_pytorch_does_not_promote():
    with pytest.raises(TypeError, match=r"^cat: PyTorch has no common dtype for torch.int8 and torch.uint16"):
        skt.cat([torch.ones(1, dtype=torch.uint16), torch.ones(1, dtype=torch.int8)])


def test_the_default_dtype(default_dtype):
    values = [[0.1, 2], [3, 4]]
    assert_same(skt.flip(values, [0]), torch.tensor(values).flip(0))
    assert_same(skt.copy(x=0.1), torch.tensor(0.1))
    assert_same(skt.copy([torch.tensor(1), torch.tensor(2.0).half()]), torch.tensor([1, 2]).half())
    assert_same(skt.to_copy(values, torch.float64), torch.tensor(values, dtype=torch.float64))
    assert skt.empty(2).dtype == skt.empty_strided([2], [1]).dtype == skt.empty_like([]).dtype == default_dtype


@pytest.mark.parametrize(("dtype", "half_step"), [(torch.float16, 2**-11), (torch.bfloat16, 2**-8)])
def test_a_near_tie_rounds_as_in_pytorch(dtype, half_step):
    number = 1 + half_step + 2**-40
    wide = torch.tensor([number], dtype=torch.float64)
    expected = wide.to(dtype)
    zero = torch.zeros(1, dtype=dtype)
    for result in (
        skt.to_copy(wide, dtype),
        skt.cat([wide], dtype=dtype),
        skt.assign(zero.clone(), ..., wide),
        skt.assign(zero.clone(), 0, number),
        skt.where(torch.tensor(True), number, zero),
        skt.scatter(zero, 0, [0], number),
        skt.pad(zero, {0: (1, 0)}, value=number)[:1],
    ):
        assert_same(result, expected)


@pytest.mark.parametrize(("codes", "zeros"), [("uint4", torch.uint8), ("int4", torch.int8)])
@pytest.mark.parametrize("form", [{"dim": 1, "block_size": 32}, {"dim": 0}, {}], ids=str)
def test_zero_points_of_four_bits(codes, zeros, form):
    weight = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))
    expected = sk.quantize_dynamic(weight, codes, scheme="minmax", packed=True, **form)
    for out in (None, torch.empty(4, 32, dtype=torch.uint8)):
        q = skt.quantize_dynamic(weight, codes, scheme="minmax", packed=True, out=out, **form)
        assert q.zero_point.dtype == zeros
        assert q.zero_point.tolist() == expected.zero_point.astype(int).tolist()
        assert_same(skt.dequantize(q), torch.from_numpy(sk.dequantize(expected)))
        assert_same(skt.dequantize(*q, packed=codes, **form), skt.dequantize(q))
        with pytest.raises(ValueError, match="packed 4-bit codes"):
            skt.dequantize(*q, **form)
