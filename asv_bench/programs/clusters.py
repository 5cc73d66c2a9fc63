"""Standardise some measurements, cluster them by k-means, and look at the nearest neighbours of a sample."""

import numpy as np

rng = np.random.default_rng(7)
points = rng.random((120_000, 6)) + rng.integers(0, 3, (120_000, 6))
points = (points - points.mean(axis=0)) / points.std(axis=0)
centres = points[rng.choice(len(points), 10, replace=False)]
for _ in range(12):
    distances = ((points[:, None, :] - centres) ** 2).sum(axis=2)
    labels = distances.argmin(axis=1)
    centres = np.array([points[labels == label].mean(axis=0) for label in range(10)])
sample = points[:2500]
between = np.sqrt(np.maximum((sample**2).sum(1)[:, None] + (sample**2).sum(1) - 2 * sample @ sample.T, 0))
nearest = np.argsort(between, axis=1)[:, 1:11]
print(distances.min(axis=1).sum(), np.bincount(labels).tolist(), (labels[nearest] == labels[:2500, None]).mean())
