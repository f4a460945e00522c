"""Builds frame stacks and n-step returns for a whole batch at once."""

import cv2
import numpy as np

from tfagents_lite import specs
from tfagents_lite.device import uploads

_MAX_CHANNELS = 128  # OpenCV's limit.

# A trick for glibc's allocator. Once it has freed a block this large, it keeps smaller ones
# for reuse. Until then each batch can get fresh pages from the kernel, which costs more than
# filling them. docs/reference/benchmarks.md has the gain.
np.empty(30 << 20, np.uint8)


def observations(
    spec: specs.EnvSpec,
    frames: specs.Nest,
    ages: np.ndarray,
    rows: np.ndarray,
    stride: int = 1,
) -> specs.Nest:
    """Returns the stacks that an actor saw at `rows` [B] of stored frames.

    Args:
        ages: For each of `rows`, the steps since its episode began.
        stride: Rows from one frame of an episode to the next. They may wrap around.
    """
    if spec.stack_size == 1:
        return specs.take(frames, rows)
    sources, blank = stack_rows(spec, ages, rows, stride)
    return specs.map_nest(lambda leaf: stacks(leaf, sources, blank), frames)


def stack_rows(
    spec: specs.EnvSpec, ages: np.ndarray, rows: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the rows [B, S] of each stack's frames, and which of those are blank instead.

    A row below 0 counts from the end.
    """
    back = np.arange(spec.stack_size - 1, -1, -1)
    # Frames from before the episode point at its first.
    sources = rows[:, None] - np.minimum(back, ages[:, None]) * stride
    return sources, back > ages[:, None] if spec.fill_behavior == "zeros" else None


def stacks(
    frames: np.ndarray, rows: np.ndarray, blank: np.ndarray | None = None
) -> np.ndarray:
    """Returns `frames[rows]` with the stack axis last: [B, ..., S].

    `rows` [B, S] lists each stack's frames, oldest first. Where `blank` [B, S] is set, the
    frame is zeros instead.
    """
    batch_size, stack_size = rows.shape
    slots = frames.take(rows.T, axis=0)
    if blank is not None and np.count_nonzero(blank):
        slots[blank.T] = 0
    if frames.dtype == np.uint8 and slots.size and stack_size <= _MAX_CHANNELS:
        # OpenCV interleaves bytes with vector instructions, and NumPy one at a time.
        merged = uploads.empty((*slots.shape[1:], stack_size), frames.dtype)
        planes = list(slots.reshape(stack_size, batch_size, -1))
        cv2.merge(planes, merged.reshape(batch_size, -1, stack_size))
        return merged
    return np.stack(list(slots), axis=-1)


def discounted_sums(
    rewards: np.ndarray, included: np.ndarray, gamma: float
) -> np.ndarray:
    """Sums `rewards` [B, n, ...] over the `included` [B, n] steps: [B, ...]."""
    weights = included * gamma ** np.arange(included.shape[1])
    return np.einsum("bn,bn...->b...", weights, rewards)


def unflatten(nest: specs.Nest, shape: tuple[int, ...]) -> specs.Nest:
    """Gives the first axis of every array this shape."""
    return specs.map_nest(lambda x: x.reshape(*shape, *x.shape[1:]), nest)
