"""Collating samples that have fields, such as dicts, into the structure that PyTorch's `default_collate` builds.

A *column* holds one field of every sample, and a *path* is the text that picks that field, such as ``['meta'][0]``.
The *form* of a value says whether it is an array, a string or a container, in the words that errors use.
"""

import copy
import itertools
import re
import reprlib
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit.backends.table import foreign_backend
from stridekit.ops._support.dispatch import ERRORS

_INHERITED = ("fill", "align", "multiple")  # These keywords hold for every field of arrays below where they are given.
_ARRAY = "an array or a number"
_STRING = "a string"
_DICT = "a dict"
_SEQUENCE = "a tuple or a list with fields"


def are_arrays(samples: Any, dtype: Any, out: Any) -> bool:
    """Return whether the samples are plain arrays or numbers, with no fields to take apart."""
    return _shared_form(samples, "", dtype is not None or out is not None) == _ARRAY


def collate_samples(samples: Any, keywords: dict[str, Any], collate_arrays: Callable[..., Any]) -> Any:
    """Return the batch of the samples. ``collate_arrays(column, **keywords)`` makes each field of arrays or numbers."""

    def walk(column: Sequence[Any], path: str, inherited: dict[str, Any], given: Mapping[str, Any]) -> Any:
        """Return the batch of one column. `given` has its own keywords, and `inherited` those of the fields above."""
        options = {name: value for name, value in given.items() if name != "fields"}
        form = _shared_form(column, path, options.get("dtype") is not None or options.get("out") is not None)
        keys = [] if form in (_ARRAY, _STRING) else _shared_keys(column, path)
        keywords_by_key = _keywords_by_key(given.get("fields"), column[0] if column else None, keys, path)
        if form == _ARRAY:
            # A number is never padded, so what is meant for the arrays beside it does not apply.
            is_number = bool(column) and (np.isscalar(column[0]) or getattr(column[0], "ndim", None) == 0)
            return _named_in_errors(collate_arrays, column, options if is_number else inherited | options, path)
        _refuse_keywords(options, form, path)
        if form == _STRING:
            return list(column)
        inherited = inherited | {name: options[name] for name in _INHERITED if name in options}
        batches = {}
        for key in keys:
            inner = [sample[key] for sample in column]
            batches[key] = walk(inner, path + _path_step(column[0], key), inherited, keywords_by_key.get(key, {}))
        return _rebuilt(column[0], batches)

    return walk(samples, "", {}, keywords)


def _shared_form(column: Sequence[Any], path: str, has_dtype: bool) -> str:
    """Return the form that all the values of a column have, and refuse a column that mixes forms."""
    forms = [_form(value, path, has_dtype) for value in column]
    for number, form in enumerate(forms):
        if form != forms[0]:
            raise ValueError(f"arrays[{number}]{path} is {form}, but arrays[0]{path} is {forms[0]}")
    return forms[0] if forms else _ARRAY


def _form(value: Any, path: str, has_dtype: bool) -> str:
    """Return the form of a value. Text counts as an array's data if the caller has asked for a dtype."""
    if isinstance(value, tuple):
        return f"a named tuple of {_field_names(value)}" if _field_names(value) else _SEQUENCE
    if isinstance(value, (str, bytes)):
        return _ARRAY if has_dtype else _STRING
    if not isinstance(value, list):
        return _DICT if isinstance(value, Mapping) else _ARRAY
    kinds = _types_within(value)
    texts = {kind for kind in kinds if issubclass(kind, (str, bytes))}
    is_text_array = has_dtype or (not path and texts == kinds)
    has_fields = any(map(_makes_a_field, kinds)) or (texts and not is_text_array)
    return _SEQUENCE if has_fields else _ARRAY


def _types_within(values: list[Any]) -> set[type]:
    """Return the types of what a list holds, at any depth of lists and tuples."""
    found: set[type] = set()
    visited: set[int] = set()  # A list may hold itself.
    while values:
        kinds = set(map(type, values))
        nested = {kind for kind in kinds if issubclass(kind, (list, tuple))}
        found |= kinds - nested
        inner = (
            {id(each): each for each in values if type(each) in nested and id(each) not in visited} if nested else {}
        )
        visited.update(inner)
        values = list(itertools.chain.from_iterable(inner.values()))
    return found


def _makes_a_field(kind: type) -> bool:
    """Return whether an item of this type makes its list a list of fields. Dicts and arrays of any library do."""
    if kind is int or kind is float or issubclass(kind, np.generic):
        return False
    is_array = any(hasattr(kind, mark) for mark in ("__array__", "__array_interface__", "__dlpack__"))
    return is_array or issubclass(kind, Mapping) or foreign_backend(kind) is not None


def _field_names(sample: Any) -> tuple[str, ...]:
    """Return the names of a named tuple's fields. Any other sample has none."""
    return getattr(sample, "_fields", ()) if isinstance(sample, tuple) else ()


def _path_step(sample: Any, key: Any) -> str:
    """Return the text that picks one field of a sample, such as ``.image`` or ``['image']``."""
    return f".{_field_names(sample)[key]}" if _field_names(sample) else f"[{key!r}]"


def _shared_keys(column: Sequence[Any], path: str) -> list[Any]:
    """Return the keys or the positions of the first sample's fields, and refuse a sample that has others."""
    first = column[0]
    is_dict = isinstance(first, Mapping)
    for number, sample in enumerate(column):
        if is_dict and sample.keys() != first.keys():
            key = next(key for key in [*first, *sample] if key not in first or key not in sample)
            lacking, having = (number, 0) if key in first else (0, number)
            raise ValueError(f"arrays[{lacking}]{path}[{key!r}] is missing, but arrays[{having}] has that field")
        if len(sample) != len(first):
            raise ValueError(f"arrays[{number}]{path} has {len(sample)} fields, but arrays[0]{path} has {len(first)}")
    return list(first if is_dict else range(len(first)))


def _keywords_by_key(fields: Any, first: Any, keys: list[Any], path: str) -> dict[Any, Mapping[str, Any]]:
    """Return the caller's `fields` argument, with each field called by its entry in `keys`.

    The caller may also have called a field by a named tuple's name for it, or by a negative position.
    """
    if fields is None:
        return {}
    if not isinstance(fields, Mapping) or not all(isinstance(each, Mapping) for each in fields.values()):
        raise TypeError(
            f"fields is {reprlib.repr(fields)}, but it must map the fields of arrays[0]{path} to keywords, "
            "as {'labels': {'fill': -100}} does"
        )
    key_by_name = {key: key for key in keys}
    if not isinstance(first, Mapping):
        key_by_name |= {key - len(keys): key for key in keys}
        key_by_name |= {name: key for key, name in enumerate(_field_names(first))}
    for name in fields:
        if name not in key_by_name:
            known = f"its fields are {list(_field_names(first) or keys)}" if keys else "it has no fields"
            raise ValueError(f"fields names {path}[{name!r}], which arrays[0]{path} lacks; {known}")
    keywords_by_key = {key_by_name[name]: keywords for name, keywords in fields.items()}
    if len(keywords_by_key) != len(fields):
        raise ValueError(f"fields has the keys {list(fields)}, which name a field of arrays[0]{path} twice")
    return keywords_by_key


def _refuse_keywords(keywords: dict[str, Any], form: str, path: str) -> None:
    """Refuse the keywords that only arrays can take, for a column of strings or containers."""
    for name, value in keywords.items():
        if name not in _INHERITED and value is not None and value is not False:
            advice = "" if form == _STRING else f"; give it to one field, as in fields={{key: {{{name!r}: ...}}}}"
            raise TypeError(f"{name} is for arrays, but arrays[0]{path} is {form}{advice}")


def _named_in_errors(collate_arrays: Callable[..., Any], column: Any, keywords: dict[str, Any], path: str) -> Any:
    """Return the batch of one field. An error about ``arrays[3]`` is reworded to be about ``arrays[3]['image']``."""
    try:
        return collate_arrays(column, **keywords)
    except ERRORS as error:
        raise_if_foreign(error)
        if not path or type(error) not in ERRORS:
            raise
        message = str(error).removeprefix("collate: ")
        message, count = re.subn(r"arrays\[\d+\]", lambda item: item[0] + path, message)
        raise type(error)(message if count else f"in the field {path}, {message}") from error.__cause__


def _rebuilt(first: Any, batches: dict[Any, Any]) -> Any:
    """Return the fields' batches in a container like the first sample. A plain tuple gives a list, as in PyTorch."""
    if not isinstance(first, Mapping):
        return type(first)(*batches.values()) if _field_names(first) else list(batches.values())
    if isinstance(first, (dict, UserDict)):
        clone = copy.copy(first)  # A copy keeps what a subclass holds beside its items.
        clone.update(batches)
        return clone
    try:
        return type(first)(batches)  # type: ignore[call-arg]
    except TypeError:  # Not every mapping can be made from a dict.
        return batches
