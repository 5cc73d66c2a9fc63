"""Fast strided copies, layout changes, gathers and dtype conversion for NumPy arrays."""

from stridekit._accelerate import launcher as _launcher

# `python -m stridekit` starts its program in a new interpreter, so importing the rest here would be wasted time.
if _launcher.is_requested():
    _launcher.launch()

try:
    from stridekit._view import View
except ModuleNotFoundError as error:
    if error.name != "stridekit._view":
        raise
    raise ImportError(
        "this is stridekit's source, which is not built: run `make demo` or `pip install .` in the checkout, "
        "and start Python from another folder or with -P"
    ) from None

from stridekit._accelerate.switch import accelerate
from stridekit._accelerate.switch import load_ipython_extension as load_ipython_extension
from stridekit._accelerate.switch import unload_ipython_extension as unload_ipython_extension
from stridekit._explain import Explanation, explain
from stridekit._primitives import Conversion, Lookup
from stridekit._settings import get_num_threads, release_memory, set_memory_cache_limit, set_num_threads, show_config
from stridekit.backends.backend import Backend
from stridekit.backends.registry import get_backend, list_backends, register_backend, unregister_backend, use_backend
from stridekit.backends.table import backend_of
from stridekit.ops.casts import to_copy, to_dim_order_copy
from stridekit.ops.collate import collate
from stridekit.ops.dynamic import quantize_dynamic
from stridekit.ops.factories import add, empty, empty_affine_quantized, empty_like, empty_strided
from stridekit.ops.gathers import embedding, gather, index_select
from stridekit.ops.indexing import assign, index
from stridekit.ops.joins import cat, split_copy, split_with_sizes_copy, stack, unbind_copy
from stridekit.ops.layouts import Layout
from stridekit.ops.nibbles import pack_int4, unpack_int4
from stridekit.ops.patterns import flip, pad, repeat_interleave, roll, tile
from stridekit.ops.pixels import pixel_shuffle, pixel_unshuffle
from stridekit.ops.quantization import dequantize, quantize
from stridekit.ops.quantized_arrays import QuantizedArray
from stridekit.ops.rearrange import rearrange
from stridekit.ops.reorder import Reorder, reorder
from stridekit.ops.scatters import index_copy, scatter
from stridekit.ops.selects import where
from stridekit.ops.slices import gather_slices
from stridekit.ops.triangles import tril, triu
from stridekit.ops.views import (
    as_strided_copy,
    copy,
    diagonal_copy,
    expand_copy,
    permute_copy,
    select_copy,
    slice_copy,
    squeeze_copy,
    transpose_copy,
    unsqueeze_copy,
    view_copy,
)

__version__ = "0.2.0"

__all__ = [
    "Backend",
    "Conversion",
    "Explanation",
    "Layout",
    "Lookup",
    "QuantizedArray",
    "Reorder",
    "View",
    "accelerate",
    "add",
    "as_strided_copy",
    "assign",
    "backend_of",
    "cat",
    "collate",
    "copy",
    "dequantize",
    "diagonal_copy",
    "embedding",
    "empty",
    "empty_affine_quantized",
    "empty_like",
    "empty_strided",
    "expand_copy",
    "explain",
    "flip",
    "gather",
    "gather_slices",
    "get_backend",
    "get_num_threads",
    "index",
    "index_copy",
    "index_select",
    "list_backends",
    "pack_int4",
    "pad",
    "permute_copy",
    "pixel_shuffle",
    "pixel_unshuffle",
    "quantize",
    "quantize_dynamic",
    "rearrange",
    "register_backend",
    "release_memory",
    "reorder",
    "repeat_interleave",
    "roll",
    "scatter",
    "select_copy",
    "set_memory_cache_limit",
    "set_num_threads",
    "show_config",
    "slice_copy",
    "split_copy",
    "split_with_sizes_copy",
    "squeeze_copy",
    "stack",
    "tile",
    "to_copy",
    "to_dim_order_copy",
    "transpose_copy",
    "tril",
    "triu",
    "unbind_copy",
    "unpack_int4",
    "unregister_backend",
    "unsqueeze_copy",
    "use_backend",
    "view_copy",
    "where",
]
