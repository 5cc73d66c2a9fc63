"""What every op of `stridekit.torch` does around its work: read Python's values as PyTorch does, and return tensors."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

import stridekit
from stridekit._errors import raise_if_foreign
from stridekit._inputs import SEQUENCES
from stridekit._tensors import TRACED_MESSAGE, is_compiling, is_traced
from stridekit.ops._support.dispatch import ERRORS, renamed
from stridekit.torch.dtypes import with_default_dtype
from stridekit.torch.results import as_tensors, with_tensor_parameters
from stridekit.torch.rules import RULES

_LITERALS = (float, complex, *SEQUENCES)


def with_tensors(op: Any) -> Callable[..., Any]:
    """Return the op of `stridekit.torch` for one of stridekit's."""
    name = op.__name__
    rule = RULES.get(name, op)
    parameters = list(inspect.signature(op).parameters)
    first_parameter = parameters[0]
    takes_literals = first_parameter in ("x", "weight") and name != "assign"
    # In these ops `dtype` is that of the codes, so it has no say in how the values are read.
    has_cast_dtype = "dtype" in parameters and not name.startswith("quantize")

    def is_cast(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Return whether the call names a dtype that Python's values go to directly."""
        given = dict(zip(parameters, arguments, strict=False)) | keywords
        if has_cast_dtype and given.get("dtype") is not None:
            return True
        return given.get("out") is not None and not name.startswith("quantize")

    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_traced():
            raise TypeError(f"{name}: it {TRACED_MESSAGE}")
        data = arguments[0] if arguments else keywords.get(first_parameter)
        try:
            if takes_literals and isinstance(data, _LITERALS) and not is_cast(arguments, keywords):
                if arguments:
                    arguments = (with_default_dtype(data), *arguments[1:])
                else:
                    keywords[first_parameter] = with_default_dtype(data)
            result = rule(*arguments, **keywords)
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, name) from error.__cause__
        out = keywords.get("out")
        # For `rearrange`, the keyword `out` may give the length of an axis of that name.
        has_out = out is not None and (op is not stridekit.rearrange or result is out)
        if not has_out and result is not data:
            return as_tensors(result, name)
        return with_tensor_parameters(result, name) if isinstance(result, stridekit.QuantizedArray) else result

    @functools.wraps(op, updated=())
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or is_compiling():
            return torch.compiler.disable(call)(*arguments, **keywords)
        return call(*arguments, **keywords)

    wrapper.__module__ = "stridekit.torch"
    if name in RULES:
        wrapper.__doc__ = f"`stridekit.{name}`, by PyTorch's rules where they differ from these.\n\n    {op.__doc__}"
    return wrapper
