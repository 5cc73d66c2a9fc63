"""Find the anomalies and the trend in twenty years of monthly temperatures on a grid."""

import numpy as np

rng = np.random.default_rng(1)
years = [rng.standard_normal((12, 241, 480), np.float32) + year / 50 for year in range(20)]
field = np.concatenate(years)
del years
land = rng.random((241, 480)) < 0.3
field = np.roll(field[:, ::-1], 240, axis=2)
normal = field.reshape(20, 12, 241, 480).mean(axis=0)
anomaly = field - np.tile(normal, (20, 1, 1))
del field
series = np.ascontiguousarray(anomaly[:, land].T, np.float64)
months = np.arange(240) - 119.5
trend = series @ months / (months @ months)
extremes = np.percentile(series, 95, axis=1)
weights = np.cos(np.linspace(-np.pi / 2, np.pi / 2, 241, dtype=np.float32))[:, None]
sea_mean = np.nanmean(np.where(land, np.nan, anomaly * weights), axis=(1, 2))
print(round(trend.mean(), 9), round(extremes.mean(), 9), sea_mean[-1])
