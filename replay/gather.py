"""Builds frame stacks and n-step returns for a whole batch at once."""

import cv2
import numpy as np

_MAX_CHANNELS = 128  # OpenCV's limit.

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then each
# batch gets fresh pages from the kernel, which costs several times more than filling them.
np.empty(30 << 20, np.uint8)


def stacks(
    frames: np.ndarray, rows: np.ndarray, blank: np.ndarray | None = None
) -> np.ndarray:
    """Returns `frames[rows]` with the stack axis last: [B, ..., S].

    `rows` [B, S] lists each stack's frames, oldest first. Where `blank` [B, S] is set, the
    frame is zeros instead.
    """
    batch_size, stack_size = rows.shape
    slots = frames.take(rows.T, axis=0)
    if blank is not None:
        slots[blank.T] = 0
    if frames.dtype == np.uint8 and slots.size and stack_size <= _MAX_CHANNELS:
        # OpenCV interleaves bytes with vector instructions, and NumPy one at a time.
        merged = cv2.merge(list(slots.reshape(stack_size, batch_size, -1)))
        return merged.reshape(*slots.shape[1:], stack_size)
    return np.stack(list(slots), axis=-1)


def history(ages: np.ndarray, stack_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns how far back each frame of a stack lies, and which precede the episode.

    `ages` [B] count the steps since the episode began. Both results are [B, S]; frames from
    before the episode point at its first.
    """
    distances = np.arange(stack_size - 1, -1, -1)
    return np.minimum(distances, ages[:, None]), distances > ages[:, None]


def discounted_sums(
    rewards: np.ndarray, included: np.ndarray, gamma: float
) -> np.ndarray:
    """Sums `rewards` [B, n, ...] over the `included` [B, n] steps: [B, ...]."""
    weights = included * gamma ** np.arange(included.shape[1])
    return np.einsum("bn,bn...->b...", weights, rewards)
