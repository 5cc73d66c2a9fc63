"""The `dask` backend: a `dask.array.Array` in gives a lazy one out. It overrides ops, and has no scheduler."""

try:
    import dask.array
except ImportError as error:
    raise ImportError("backend 'dask' needs Dask: pip install 'stridekit[dask]'") from error

if dask.array.array_expr_enabled():
    raise NotImplementedError(
        "backend 'dask' does not work with Dask's array.query-planning, whose arrays lack functions that it needs; "
        "turn that setting off before dask.array is imported, as DASK_ARRAY__QUERY_PLANNING=False does"
    )

from stridekit.backends.dask import (  # noqa: F401  (They register ops.)
    batches,
    conversions,
    gathers,
    moves,
    patterns,
    quantization,
    windows,
    writes,
)
