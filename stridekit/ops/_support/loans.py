"""Lending the memory of the tensors among a call's arguments to an op, which sees only NumPy arrays in their place."""

from typing import Any

import numpy as np

from stridekit._tensors import TensorLibrary, array_of, lent_view, library_of, note_write, torch_state
from stridekit.backends.table import foreign_backend

_ndarray = np.ndarray  # Compiled code reads this C variable faster than an attribute of `np`.


class Loans:
    """The tensors that one call has borrowed. `outlives_call` says that a backend may keep their arrays after it."""

    def __init__(self, outlives_call: bool) -> None:
        # Each (tensor, array) pair is stored twice, under the `id` of the tensor and under that of the array.
        self.tensors: dict[int, tuple[Any, np.ndarray]] = {}
        self.outlives_call = outlives_call
        self.state = torch_state()

    def lend(self, value: Any, name: str, backend: Any) -> Any:
        """Return an argument with NumPy arrays in place of its tensors.

        If `backend` is given, the tensors in a list may become views on that backend, which are quicker to make.
        """
        if not holds_tensors(value, name):
            return value
        if not isinstance(value, (list, tuple)):
            return self.array(value, name, -1)
        items = list(value)
        kind = None
        library = None
        for place in range(len(items)):
            item = items[place]
            if type(item) is not kind:
                kind = type(item)
                library = lender(item, name)
            if library is not None:
                view = None if backend is None else lent_view(item, library, backend, self.state)
                items[place] = self.array(item, name, place) if view is None else view
        return items if isinstance(value, list) else tuple(items)

    def array(self, tensor: Any, name: str, place: int) -> np.ndarray:
        """Return the NumPy array that shares a tensor's memory. `place` is the tensor's index in its list, or -1."""
        if id(tensor) in self.tensors:  # A tensor always gets the same array, so that an op can see that `out` is `x`.
            return self.tensors[id(tensor)][1]
        library: Any = library_of(type(tensor))
        try:
            array = array_of(tensor, library, self.outlives_call, self.state)
        except TypeError as error:
            raise TypeError(f"{name if place < 0 else f'{name}[{place}]'} {error}") from None
        self.tensors[id(array)] = self.tensors[id(tensor)] = tensor, array
        return array

    def returned(self, result: Any) -> Any:
        """Return an op's result with each borrowed array replaced by its tensor.

        An op returns one of its arguments only if it has written to it, so the tensor's library is told of a write.
        """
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


def lender(value: Any, name: str) -> TensorLibrary | None:
    """Return the library of a tensor that must be borrowed, and `None` for any other value.

    No loan is needed for an input that NumPy can read by itself, nor for a type that has a backend of its own.
    """
    kind = type(value)
    if kind is int or kind is _ndarray or kind is float or kind is str or value is None:
        return None
    library = library_of(kind)
    if library is None or (library.suits_numpy and name != "out") or foreign_backend(kind) is not None:
        return None
    return library


def holds_tensors(value: Any, name: str) -> bool:
    """Return whether a value is a tensor that must be borrowed, or a list or tuple with such an item."""
    if not isinstance(value, (tuple, list)):
        return lender(value, name) is not None
    for item in value:  # noqa: SIM110  (A generator is slow.)
        if lender(item, name) is not None:
            return True
    return False
