from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

ERRORS: tuple[type[Exception], ...]

def op(
    *data: str,
    each: str | None = None,
    like: str | None = None,
    place: str | None = None,
    unpack: Callable[..., Any] | None = None,
) -> Callable[[_Function], _Function]: ...
def renamed(error: Exception, name: str) -> Exception: ...
