"""Each family of ops on realistic data, checked against NumPy and timed beside it."""

from functools import partial

import ml_dtypes
import numpy as np
from race import race

import stridekit as sk
import stridekit.numpy as snp

rng = np.random.default_rng(0)
frame = rng.integers(0, 256, (1080, 1920, 3), np.uint8)
planes = list(frame.transpose(2, 0, 1).copy())
weight = rng.standard_normal((2048, 2048), np.float32)
features = rng.standard_normal((4, 48, 128, 128), np.float32)
heads = weight.reshape(8, 512, 16, 64)
scores = weight.reshape(16, 512, 512)
table = weight.astype(np.float16).reshape(-1, 256)
tokens = rng.integers(0, len(table), (16, 1024))
ranking = rng.permuted(np.tile(np.arange(2048), (1024, 1)), axis=1)
scales = np.abs(weight).max(axis=1) / 127

print(f"stridekit {sk.__version__} and NumPy {np.__version__}. Each result is checked against NumPy's, bit for bit.")

print("\nLayout changes")
race("Transpose a 2048 x 2048 float32 matrix", lambda: sk.transpose_copy(weight, 0, 1), lambda: weight.T.copy())
race("1080p frame, HWC to CHW", lambda: sk.permute_copy(frame, (2, 0, 1)), lambda: frame.transpose(2, 0, 1).copy())
race("1080p frame, BGR to RGB", lambda: sk.copy(frame[..., ::-1]), lambda: frame[..., ::-1].copy())
race("Split attention heads", lambda: sk.transpose_copy(heads, 1, 2), lambda: heads.swapaxes(1, 2).copy())
race(
    "Pixel shuffle by 2",
    lambda: sk.pixel_shuffle(features, 2),
    lambda: features.reshape(4, 12, 2, 2, 128, 128).transpose(0, 1, 4, 2, 5, 3).reshape(4, 12, 256, 256),
)
race(
    "NCHW to oneDNN's nChw16c",
    lambda: sk.reorder(features, "nchw", "nChw16c"),
    lambda: features.reshape(4, 3, 16, 128, 128).transpose(0, 1, 3, 4, 2).copy(),
)

print("\nJoins and masks")
race("Stack three colour planes into pixels", lambda: sk.stack(planes, -1), lambda: np.stack(planes, -1))
race("Append a step to a KV cache", lambda: sk.cat([heads, heads[:, :1]], 1), lambda: np.hstack([heads, heads[:, :1]]))
race("Causal mask on attention scores", lambda: sk.tril(scores), lambda: np.tril(scores))

print("\nGathers")
race("Look up 16,384 embeddings", lambda: sk.embedding(table, tokens), lambda: table.take(tokens, 0))
race(
    "Reorder each row by its ranking",
    lambda: sk.gather(weight[:1024], 1, ranking),
    lambda: np.take_along_axis(weight[:1024], ranking, 1),
)

print("\nConversions")
race(
    "1080p frame to float32 CHW from 0 to 1",
    lambda: sk.reorder(frame, "hwc", "chw", dtype="float32", scale=1 / 255),
    lambda: np.multiply(frame.transpose(2, 0, 1), np.float32(1 / 255), order="C"),
)
race("Weights to float16", lambda: sk.to_copy(weight, "float16"), lambda: weight.astype(np.float16))
race("Weights to bfloat16", lambda: sk.to_copy(weight, "bfloat16"), lambda: weight.astype(ml_dtypes.bfloat16))
race(
    "Weights to int8, with a scale for each row",
    lambda: sk.quantize(weight, scales, dim=0),
    lambda: np.rint(weight / scales[:, None]).clip(-128, 127).astype(np.int8),
)

print("\nUnchanged NumPy code, after `import stridekit.numpy as np`")
for title, name, arguments in [
    ("np.ascontiguousarray of a transposed matrix", "ascontiguousarray", (weight.T,)),
    ("np.pad of a frame, by reflection", "pad", (frame, ((32, 32), (32, 32), (0, 0)), "reflect")),
    ("np.repeat of each pixel of a plane", "repeat", (planes[0], 2, 1)),
]:
    race(title, partial(getattr(snp, name), *arguments), partial(getattr(np, name), *arguments))
