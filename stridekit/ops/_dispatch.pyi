from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

ERRORS: tuple[type[Exception], ...]

def op(function: _Function) -> _Function: ...
def factory(function: _Function) -> _Function: ...
def renamed(error: Exception, name: str) -> Exception: ...
