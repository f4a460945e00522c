"""Lets `gin.configurable` and Keras 3 layers work together."""

import inspect
from typing import TypeVar

T = TypeVar("T", bound=type)


def keep_signature(cls: T) -> T:
    """Shows Keras the signature behind gin's wrapper; it fails on `(*args, **kwargs)`."""
    constructor = cls.__init__  # type: ignore[misc]
    if hasattr(constructor, "__wrapped__"):
        constructor.__signature__ = inspect.signature(constructor)
    return cls
