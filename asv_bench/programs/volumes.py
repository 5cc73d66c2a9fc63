"""Reorient and normalise a series of scans, mask them, and cut them into patches."""

import numpy as np

rng = np.random.default_rng(4)
total = np.zeros((176, 208, 176), np.float32)
patches = []
for _ in range(8):
    depth = rng.integers(176, 200)
    stored = rng.integers(0, 4000, (depth, 208, 176), np.int16).astype(">i2").T
    scan = np.flip(stored, 1).astype(np.float32, order="C")[..., :176]
    inside = scan > 400
    values = scan[inside]
    scan = (scan - values.mean()) / values.std()
    scan[~inside] = 0
    total += scan
    cubes = scan.reshape(11, 16, 13, 16, 11, 16).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 16, 16, 16)
    patches.append(cubes[rng.choice(len(cubes), 400, replace=False)].astype(np.float16))
patches = np.concatenate(patches)
print(total.max(axis=0).sum(), patches.astype(np.float32).std(), len(patches.tobytes()))
