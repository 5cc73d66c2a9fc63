"""Running an op whose result may be on another backend than its input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stridekit._view import View
from stridekit.backends.registry import locate
from stridekit.backends.table import foreign_backend, host_backend, view_of
from stridekit.ops._support.results import backend_for, converted, driver_for, stand_in


def run_with_transfer(
    work: Callable[..., Any], source: View, dtype: np.dtype, out: Any, order: tuple[int, ...] | None, name: Any
) -> Any:
    """Return ``work(source, dtype, out, order)``, with the result on the backend that the caller wants.

    That is the backend `name` if it is given, or else that of `out`, or else that of `source`. Between two backends the
    host does the work, since it has every conversion.
    """
    if name is None and (out is None or (backend_for(source).on_host and foreign_backend(type(out)) is None)):
        return work(source, dtype, out, order)
    if name is None:
        place = view_of(out, "out")
    else:
        backend, device = locate(name)
        place = source.placed(backend, device)
    if backend_for(place).on_host and backend_for(source).on_host and out is None:
        return work(source.placed(place.backend, 0), dtype, out, order)
    if backend_for(place).on_host:
        place = place.placed(host_backend(), 0)
    if place.backend is source.backend and place.device == source.device:
        return work(source, dtype, out, order)
    if not backend_for(place).holds_data:
        return work(stand_in(source, place), dtype, out, order)
    if not backend_for(source).on_host:
        source = view_of(driver_for(source).primitive("to_numpy")(source.array))
    if backend_for(place).on_host:
        return work(source, dtype, out, order)
    driver = driver_for(place)
    sent = driver.view(driver.primitive("from_numpy")(work(source, dtype, None, None), place.device))
    return sent.array if out is None and order is None else converted(sent, dtype, out, order)
