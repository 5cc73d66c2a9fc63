from collections.abc import Callable
from typing import Any

class Hook:
    name: str
    original: Callable[..., Any]
    is_checked: bool
    attempt: Callable[..., Any]

class Tally:
    count: int
    bytes: int
    seconds: float

class Faulty:
    result: Any
