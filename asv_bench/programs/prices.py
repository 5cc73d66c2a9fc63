"""Simulate a year of daily prices many times over, and find the risk and the value of some options."""

import numpy as np

rng = np.random.default_rng(8)
days = 252
for volatility in (0.1, 0.2, 0.4):
    shocks = rng.standard_normal((12_000, days))
    shocks = np.concatenate([shocks, -shocks])
    returns = (0.03 - volatility**2 / 2) / days + volatility / np.sqrt(days) * shocks
    prices = 100 * np.exp(np.cumsum(returns, axis=1))
    drawdowns = (1 - prices / np.maximum.accumulate(prices, axis=1)).max(axis=1)
    bands = np.percentile(prices, [5, 50, 95], axis=0)
    asian = np.maximum(prices.mean(axis=1) - 100, 0).mean()
    barrier = np.where((prices < 80).any(axis=1), 0, np.maximum(prices[:, -1] - 100, 0)).mean()
    print(np.median(drawdowns), bands[:, -1], asian, barrier, returns.std(axis=1).mean())
