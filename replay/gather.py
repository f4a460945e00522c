"""Builds frame stacks and n-step returns for a whole batch at once."""

import numpy as np


def stacks(
    frames: np.ndarray, rows: np.ndarray, blank: np.ndarray | None = None
) -> np.ndarray:
    """Returns `frames[rows]` with the stack axis last: [B, ..., S].

    `rows` [B, S] lists each stack's frames, oldest first. Where `blank` [B, S] is set, the
    frame is zeros instead.
    """
    batch_size, stack_size = rows.shape
    result = np.empty((batch_size, *frames.shape[1:], stack_size), frames.dtype)
    for slot in range(stack_size):
        column = frames.take(rows[:, slot], axis=0)
        if blank is not None:
            column[blank[:, slot]] = 0
        result[..., slot] = column
    return result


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
