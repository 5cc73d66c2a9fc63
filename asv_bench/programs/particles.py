"""Move particles through a field on a grid, and keep a history that grows with each step."""

import numpy as np

rng = np.random.default_rng(5)
field = rng.random((700, 700))
places = rng.random((150_000, 2)) * 700
history = np.empty((0, 5))
for step in range(60):
    neighbours = np.roll(field, 1, 0) + np.roll(field, -1, 0) + np.roll(field, 1, 1) + np.roll(field, -1, 1)
    field = 0.6 * field + 0.1 * neighbours
    cells = places.astype(np.intp)
    felt = field[cells[:, 0], cells[:, 1]]
    places = (places + np.column_stack([np.cos(9 * felt), np.sin(9 * felt)])) % 699
    alive = rng.random(len(places)) > 0.01
    places, felt = places[alive], felt[alive]
    sample = np.column_stack([np.full(len(places), step), places, felt, felt**2])[::6]
    history = np.vstack([history, sample])
print(history.shape, round(history.sum(), 3), round(field.std(), 9))
