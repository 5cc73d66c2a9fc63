"""Calibrate the exposures of one night at a telescope, align and stack them, and measure the bright pixels."""

import numpy as np

rng = np.random.default_rng(6)
shape = (1024, 1100)


def exposures(count: int, level: int) -> np.ndarray:
    """Stand in for FITS files, whose numbers are big-endian."""
    return np.array([rng.integers(level, level + 200, shape, np.uint16).astype(">u2") for _ in range(count)])


bias = np.median(exposures(7, 900), axis=0).astype(np.float32)
flat = np.median(exposures(5, 20_000) - bias, axis=0)
flat /= flat.mean()
frames = []
for raw in exposures(12, 3000):
    frame = (raw - bias) / flat
    frame -= np.median(frame[:, -50:], axis=1, keepdims=True)
    frames.append(np.roll(frame, tuple(rng.integers(-9, 9, 2)), axis=(0, 1))[:, :1024])
cube = np.stack(frames)
del frames
is_outlier = np.abs(cube - np.median(cube, axis=0)) > 2 * cube.std(axis=0)
stacked = np.nanmean(np.where(is_outlier, np.nan, cube), axis=0)
rows, columns = np.nonzero(stacked > stacked.mean() + 3 * stacked.std())
print(is_outlier.sum(), len(rows), stacked[rows, columns].sum(), stacked.reshape(256, 4, 256, 4).sum(axis=(1, 3)).max())
