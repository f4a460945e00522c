"""Reads what a batched simulator returns, by the rules of `results`, an array at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from tfagents_lite import errors, specs
from tfagents_lite.envs import results

FINAL_OBSERVATION = "final_obs"


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """Refuses a simulator that does not say. A guess could learn from steps that only reset."""
    declared = env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(declared)
    except ValueError:
        said = "does not say" if declared is None else f"gives {declared!r} for"
        raise errors.UserError(
            f"{env.unwrapped} {said} how it resets a copy whose episode has ended. Give its "
            "class `metadata = {'autoreset_mode': gymnasium.vector.AutoresetMode.NEXT_STEP}` "
            "if the next step does that, SAME_STEP if the step that ends it does, or "
            "DISABLED if reset(options={'reset_mask': mask}) does. If the class is not "
            "yours, assign that to `env.metadata` in the function that makes it."
        ) from None


def step(
    env: VectorEnv, action: specs.Nest, resetting: np.ndarray | None
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Mapping[str, Any]]:
    """Returns the five values. An `ObservationReader` has yet to check the first.

    Args:
        resetting: The copies that this step only resets. Their rewards are ignored.
    """
    # A copy, as the simulator is free to change its argument.
    result = env.step(specs.map_nest(np.array, action))
    results.check_form(result, "step", 5)
    observation, reward, terminated, truncated, info = result
    size = env.num_envs
    reward = _column(reward, size, "reward", resetting).astype(np.float64, copy=False)
    fits = abs(reward) <= results.LARGEST
    if np.count_nonzero(fits) < size:
        row = int(fits.argmin())
        results.read_reward(reward[row], row)  # It says what is wrong.
    terminated = _flags(terminated, size, "`terminated`")
    truncated = _flags(truncated, size, "`truncated`")
    if resetting is not None and np.count_nonzero(
        again := (terminated | truncated) & resetting
    ):
        raise results.BadResult(
            "the end of an episode, in the step after one",
            "Under AutoresetMode.NEXT_STEP, that step must reset the copy, with both flags "
            "False. If the simulator resets in another way, declare that mode.",
            int(again.argmax()),
        )
    return observation, reward, terminated, truncated, info


def check_has_no_final(info: Mapping[str, Any], mode: AutoresetMode) -> None:
    if FINAL_OBSERVATION in info:
        raise results.BadResult(
            f"an info['{FINAL_OBSERVATION}']",
            f"That belongs to AutoresetMode.SAME_STEP, and the simulator declares {mode.name}. "
            "Declare the mode that it has, or leave that key out.",
            None,
        )


def check_final_is_a_copy(info: Mapping[str, Any], observation: Any) -> None:
    shown = {id(leaf) for leaf in specs.leaves(observation)}
    if shown >= {*map(id, specs.leaves(info.get(FINAL_OBSERVATION, 0)))}:
        raise results.BadResult(
            f"its new observations as info['{FINAL_OBSERVATION}'] too",
            "Copy them before the reset.",
            None,
        )


def lives(info: Mapping[str, Any], size: int) -> np.ndarray:
    """Returns `info['lives']`, or zeros if that is missing or is not a count for each copy."""
    counts = info.get("lives")
    if isinstance(counts, np.ndarray) and counts.shape == (size,):
        if counts.dtype.kind in "iuf":
            return counts.copy()
    return np.zeros(size, np.int64)


def is_one_by_one(batch: Any) -> bool:
    """Returns whether it holds a Python object for each copy, as Gymnasium's own infos may."""
    return isinstance(batch, np.ndarray) and batch.dtype == object


def _column(value: Any, size: int, name: str, ignored: np.ndarray | None) -> np.ndarray:
    """Returns a copy [size], with zeros in the `ignored` rows."""
    array = results.as_array(results.rows_of(value, size, name))
    if array.size != size or array.dtype.kind not in "biuf":
        raise results.BadResult(
            f"a {array.dtype} array of shape {array.shape} as its {name}",
            "It must hold one number for each copy.",
            None,
        )
    array = array.reshape(size)
    if ignored is not None:
        array[ignored] = 0
    return array


def _flags(value: Any, size: int, name: str) -> np.ndarray:
    array = _column(value, size, name, None)
    if array.dtype == bool:
        return array
    if (wrong := ~np.isfinite(array) | (array != np.trunc(array))).any():
        row = int(wrong.argmax())
        what = f"{array[row]} as {name}"
        raise results.BadResult(what, "It must be True or False.", row)
    return array != 0
