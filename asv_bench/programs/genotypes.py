"""Filter a matrix of genotypes, fill its gaps, and test each variant for a link to a trait."""

import numpy as np

rng = np.random.default_rng(9)
people, variants = 1500, 16_000
thresholds = rng.integers(2, 128, variants, np.uint8)
calls = sum((rng.integers(0, 256, (people, variants), np.uint8) < thresholds).astype(np.int8) for _ in range(2))
calls[rng.integers(0, 256, calls.shape, np.uint8) < 4] = -1
is_missing = calls < 0
frequency = np.where(is_missing, 0, calls).sum(axis=0) / (2 * (~is_missing).sum(axis=0))
calls = calls[is_missing.mean(axis=1) < 0.017][:, (frequency > 0.05) & (is_missing.mean(axis=0) < 0.02)]
dosages = calls.astype(np.float32)
dosages[calls < 0] = np.nan
dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)
dosages = (dosages - dosages.mean(axis=0)) / dosages.std(axis=0)
trait = dosages[:, ::500].sum(axis=1) + rng.standard_normal(len(dosages), np.float32)
is_case = trait > np.median(trait)
difference = dosages[is_case].mean(axis=0) - dosages[~is_case].mean(axis=0)
print(dosages.shape, np.argsort(-np.abs(difference))[:5], (calls == 1).mean(axis=1).std(), (trait @ dosages).max())
