"""Clean a table of sales, join it with its customers, and sum it up by group, with pandas."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(2)
months = []
for month in range(12):
    rows = rng.integers(150_000, 250_000)
    columns = {"customer": rng.integers(0, 50_000, rows), "month": month, "count": rng.integers(1, 9, rows)}
    months.append(pd.DataFrame(columns | {f"price{k}": rng.gamma(2, 10, rows) for k in range(4)}))
sales = pd.concat(months, ignore_index=True)
del months
customers = pd.DataFrame({"customer": np.arange(50_000), "region": rng.integers(0, 40, 50_000)})
sales = sales[sales.price0 < 80].merge(customers, on="customer")
sales["total"] = sales["count"] * sales[["price0", "price1", "price2", "price3"]].mean(axis=1)
sales = sales.sort_values("total")
by_region = sales.groupby(["region", "month"]).total.agg(["sum", "median"])
features = sales.to_numpy(np.float32)
features = (features - features.mean(axis=0)) / features.std(axis=0)
labels = [f"{region}-{month}" for region, month in zip(sales.region[:500_000], sales.month[:500_000], strict=True)]
print(by_region.sum().round(3).tolist(), features[::1000].sum(), len(set(labels)))
