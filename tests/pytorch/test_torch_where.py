"""`stridekit.torch.where` on large inputs of mixed dtypes."""

import tracemalloc

import pytest

torch = pytest.importorskip("torch")
skt = pytest.importorskip("stridekit.torch")

PAIRS = ["int64 float32", "float16 float32", "uint8 int8", "float16 bfloat16", "int32 float16", "bool float64"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("pair", PAIRS)
def test_no_operand_is_cast_whole(pair, step):
    generator = torch.Generator().manual_seed(0)
    values = torch.randint(-60000, 60000, (3, 1 << 22), generator=generator)
    x, y = [row.to(getattr(torch, name)) for row, name in zip(values, pair.split()[::step], strict=False)]
    condition = values[2] > 0
    expected = torch.where(condition, x, y)
    out = torch.empty_like(expected)

    tracemalloc.start()
    try:
        skt.where(condition, x, y, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < out.nbytes // 2
    assert torch.equal(out, expected)
    result = skt.where(condition, x, y)
    assert result.dtype == expected.dtype
    assert torch.equal(result, expected)
