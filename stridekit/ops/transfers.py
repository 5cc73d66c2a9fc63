"""Ops whose result may be on another backend than their input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stridekit._view import View
from stridekit.backends.table import foreign_backend, host_backend, locate, view_of
from stridekit.ops.results import converted, server, stand_in


def carried(
    work: Callable[..., Any], source: View, dtype: np.dtype, out: Any, order: tuple[int, ...] | None, name: Any
) -> Any:
    """``work(source, dtype, out, order)``, with the result on the backend `name`, else that of `out` or `source`.

    Between two backends the host does the work, since it has every conversion.
    """
    if name is None and (out is None or (server(source).on_host and foreign_backend(type(out)) is None)):
        return work(source, dtype, out, order)
    if name is None:
        place = view_of(out, "out")
    else:
        backend, device = locate(name)
        place = source.placed(backend, device)
    if server(place).on_host and server(source).on_host and out is None:
        return work(source.placed(place.backend, 0), dtype, out, order)
    if server(place).on_host:
        place = place.placed(host_backend(), 0)
    if place.backend is source.backend and place.device == source.device:
        return work(source, dtype, out, order)
    if not server(place).holds_data:
        return work(stand_in(source, place), dtype, out, order)
    if not server(source).on_host:
        source = view_of(server(source).call("to_numpy", source.array))
    if server(place).on_host:
        return work(source, dtype, out, order)
    sent = server(place).view(server(place).call("from_numpy", work(source, dtype, None, None), place.device))
    return sent.array if out is None and order is None else converted(sent, dtype, out, order)
