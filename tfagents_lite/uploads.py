"""Arrays that TensorFlow can read where they are, with no copy."""

import math

import numpy as np

_ALIGNMENT = 64  # TensorFlow's kernels count on it.


class _Memory(np.ndarray):
    """Marks what `empty` has allocated."""


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """As `np.empty`. Fill it once, and leave it unchanged after any compiled call."""
    memory = _Memory(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _ALIGNMENT)


def needs_no_copy(array: np.ndarray) -> bool:
    """Returns whether it is from `empty`, or a part of such an array that is as good."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if type(owner) is not _Memory:
        return False
    return array.flags.carray and array.size > 0 and array.ctypes.data % _ALIGNMENT == 0
