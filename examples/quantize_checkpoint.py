"""A bfloat16 weight matrix quantized to 4 bits in groups of 128, packed two to a byte, and restored."""

import ml_dtypes
import numpy as np
from race import race

import stridekit as sk

ROWS, COLUMNS, GROUP = 1024, 4096, 128

weight = np.random.default_rng(0).normal(0, 0.02, (ROWS, COLUMNS)).astype(ml_dtypes.bfloat16)
scales = np.abs(weight.astype(np.float32)).reshape(ROWS, -1, GROUP).max(axis=2) / 7


def pack_with_stridekit() -> np.ndarray:
    return sk.pack_int4(sk.quantize(weight, scales, dtype="int4", dim=1, block_size=GROUP))


def pack_with_numpy() -> np.ndarray:
    groups = weight.astype(np.float32).reshape(ROWS, -1, GROUP)
    nibbles = np.rint(groups / scales[..., None]).clip(-8, 7).astype(np.int8).view(np.uint8).ravel()
    return nibbles[::2] & 15 | nibbles[1::2] << 4


packed = pack_with_stridekit()


def restore_with_stridekit() -> np.ndarray:
    values = sk.unpack_int4(packed, weight.shape, "int4")
    return sk.dequantize(values, scales, dtype="bfloat16", dim=1, block_size=GROUP)


def restore_with_numpy() -> np.ndarray:
    values = np.stack([packed << 4, packed], axis=1).view(np.int8) >> 4
    groups = values.reshape(ROWS, -1, GROUP) * scales[..., None]
    return groups.astype(ml_dtypes.bfloat16).reshape(ROWS, COLUMNS)


race("Quantize 4M bfloat16 weights to packed int4", pack_with_stridekit, pack_with_numpy)
race("Restore them to bfloat16", restore_with_stridekit, restore_with_numpy)
