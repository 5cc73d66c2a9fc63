"""The `dask` backend, in which an op on a Dask array returns a lazy Dask array.

It overrides each op to build a graph, which any of Dask's schedulers can run.
"""

try:
    import dask.array
except ImportError as error:
    raise ImportError("backend 'dask' needs Dask: pip install 'stridekit[dask]'") from error

if dask.array.array_expr_enabled():
    raise NotImplementedError(
        "backend 'dask' does not work with Dask's array.query-planning, whose arrays lack functions that it needs; "
        "turn that setting off before dask.array is imported, as DASK_ARRAY__QUERY_PLANNING=False does"
    )

from stridekit.backends.dask import (  # noqa: F401  (Importing these modules registers their overrides.)
    batches,
    conversions,
    gathers,
    moves,
    patterns,
    quantization,
    windows,
    writes,
)
