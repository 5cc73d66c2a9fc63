from collections.abc import Callable
from typing import Any

METHODS: dict[str, Callable[..., Any]]
