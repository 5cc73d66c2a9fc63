"""Correct a set of photos of different sizes, and make a contact sheet and a mean image of them."""

import numpy as np

rng = np.random.default_rng(0)
thumbnails = []
histogram = np.zeros(256, np.int64)
for number in range(14):
    height, width = rng.integers(900, 1700), rng.integers(1200, 2300)
    photo = rng.integers(0, 256, (height, width, 3), np.uint8)
    if height > width or number % 3 == 0:
        photo = np.ascontiguousarray(np.rot90(photo))
    linear = (photo.astype(np.float32) / 255) ** 2
    balanced = np.clip(linear * np.float32([1.1, 1.0, 0.9]), 0, 1)
    grey = balanced @ np.float32([0.299, 0.587, 0.114])
    padded = np.pad(grey, 1, mode="edge")
    edges = np.abs(padded[2:, 1:-1] - padded[:-2, 1:-1]) + np.abs(padded[1:-1, 2:] - padded[1:-1, :-2])
    corrected = (np.sqrt(np.where(edges[..., None] > 0.5, balanced, linear)) * 255).astype(np.uint8)
    histogram += np.bincount(corrected[::2, ::2, 1].ravel(), minlength=256)
    thumbnails.append(corrected[:896:2, :896:2].copy())
sheet = np.vstack([np.hstack(thumbnails[:7]), np.hstack(thumbnails[7:])])
print(sheet.sum(), np.stack(thumbnails).mean(axis=0).sum(), histogram.argmax())
