"""The tensors among a call's arguments. The op gets NumPy arrays in their place, and so need not know of them."""

from typing import Any

import numpy as np

from stridekit._tensors import Library, array_of, lent_view, library_of, note_write, torch_state
from stridekit.backends.table import foreign_backend

_ndarray = np.ndarray


class Loans:
    """Those of one call. They must last if a backend may keep the arrays after it."""

    def __init__(self, lasts: bool) -> None:
        self.tensors: dict[int, tuple[Any, np.ndarray]] = {}  # With its array, by the identity of either.
        self.lasts = lasts
        self.state = torch_state()

    def lend(self, value: Any, name: str, backend: Any) -> Any:
        """An argument as the op is to get it. With a `backend`, the items of a list may be views on that."""
        if not holds_tensors(value, name):
            return value
        if not isinstance(value, (list, tuple)):
            return self.array(value, name, -1)
        items, kind, library, place = list(value), None, None, 0
        for place in range(len(items)):
            item = items[place]
            if type(item) is not kind:
                kind, library = type(item), lender(item, name)
            if library is not None:
                view = None if backend is None else lent_view(item, library, backend, self.state)
                items[place] = self.array(item, name, place) if view is None else view
        return items if isinstance(value, list) else tuple(items)

    def array(self, tensor: Any, name: str, place: int) -> np.ndarray:
        if id(tensor) in self.tensors:  # An op must see that `out` is `x`.
            return self.tensors[id(tensor)][1]
        library: Any = library_of(type(tensor))
        try:
            array = array_of(tensor, library, self.lasts, self.state)
        except TypeError as error:
            raise TypeError(f"{name if place < 0 else f'{name}[{place}]'} {error}") from None
        self.tensors[id(array)] = self.tensors[id(tensor)] = tensor, array
        return array

    def returned(self, result: Any) -> Any:
        """An op returns one of its arguments only if it has written to it."""
        if isinstance(result, tuple):
            items = [self.returned(item) for item in result[:]]
            if type(result) is tuple:
                return tuple(items)
            named: Any = result
            return named._replace(**dict(zip(named._fields, items, strict=True)))
        if type(result) is not _ndarray or id(result) not in self.tensors:
            return result
        tensor, array = self.tensors[id(result)]
        note_write(tensor, array)
        return tensor


def lender(value: Any, name: str) -> Library | None:
    """The library of a tensor. NumPy reads those that suit it, and a backend may serve a type itself."""
    kind = type(value)
    if kind is int or kind is _ndarray or kind is float or kind is str or value is None:
        return None
    library = library_of(kind)
    if library is None or (library.suits_numpy and name != "out") or foreign_backend(kind) is not None:
        return None
    return library


def holds_tensors(value: Any, name: str) -> bool:
    if not isinstance(value, (tuple, list)):
        return lender(value, name) is not None
    for item in value:  # noqa: SIM110  (A generator is slow.)
        if lender(item, name) is not None:
            return True
    return False
