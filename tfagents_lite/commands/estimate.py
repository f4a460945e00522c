"""The `estimate` command."""

import logging
import math
import os
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import datasets, errors, schedules, specs
from tfagents_lite.agents import Agent, fitted_q
from tfagents_lite.agents.acting.along_logs import act_along
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.datasets.as_replay import check_has_transitions

_log = logging.getLogger(__name__)

_DEFAULT_GAMMA = 0.99
_NEGLIGIBLE_DISCOUNT = 1e-3
_FEW_EPISODES = 20
_MOST_HORIZON = 10_000
_STANDARD_ERRORS = 2.365  # Student's t for 95%, from 8 fits.


def estimate(
    base_dir: str | os.PathLike[str],
    dataset: datasets.Source,
    *,
    gamma: float | None = None,
    seed: int = 0,
    checkpoint: str | int = "last",
    gin_files: parsing.Files = (),
    gin_bindings: parsing.Bindings = (),
) -> dict[str, Any]:
    """Estimates the discounted return of a run's policy from logs alone, and returns a dict.

    The dict has the policy's `value` from the logs' first states, a 95% `interval` around
    it, and the logs' own `logged_value`. Its `action_distance`, from 0 to 1, says how far
    the policy's actions are from the logged ones. It also has the `gamma`, the longest
    `horizon`, the number of `episodes` and the `step` of the weights. See
    docs/agents/offline.md.

    `gin_files` and `gin_bindings` can give other `Columns` than the run's, and the
    settings of `FittedQ`.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        gamma: The discount. With None, it is the agent's, or 0.99 if the agent has none.
    """
    errors.check_integers(0, seed=seed)
    with open_run(
        base_dir,
        checkpoint,
        gin_bindings,
        needs_env=False,
        gin_files=gin_files,
        checks=False,
    ) as run:
        agent = run.agent
        gamma = _gamma_of(agent, run.step) if gamma is None else gamma
        errors.check_numbers(0, 1, gamma=gamma)
        settings = fitted_q.FittedQ()
        data = datasets.read(dataset, agent.spec)
        run.check_bindings()
        check_has_transitions(data)
        episodes, horizons = _horizons(data, gamma)
        choices = act_along(agent, data, agent.evaluation_mode, seed)
        evaluation = fitted_q.Evaluation(data, choices, float(gamma), settings, seed)
        values = evaluation.values(data.starts[episodes], horizons)
    if not np.isfinite(values).all():
        raise errors.UserError("The fit diverged. Lower FittedQ.learning_rate.")
    value, margin = float(values.mean()), _STANDARD_ERRORS * float(values.std(ddof=1))
    discounted = data.reward * float(gamma) ** data.age
    result: dict[str, Any] = {
        "value": value,
        "interval": [value - margin, value + margin],
        "logged_value": float(
            np.add.reduceat(discounted, data.starts)[episodes].mean()
        ),
        "action_distance": _action_distance(data, choices.action),
        "gamma": float(gamma),
        "horizon": int(horizons.max()),
        "episodes": int(episodes.sum()),
        "step": run.step,
    }
    if result["episodes"] < _FEW_EPISODES:
        _log.warning(
            "The logs begin only %d episode(s), so logged_value is mostly luck, and both "
            "values are those of these few first states. If the plant never stops, make "
            "each day or shift an episode, by Columns.episode.",
            result["episodes"],
        )
    _log.info(
        "The policy's value is about %.4g (%.4g to %.4g), and that of the logs is %.4g. Its "
        "actions are %.0f%% away from theirs. The interval leaves out the error of valuing "
        "actions that the logs never tried, which grows with that distance.",
        value,
        *result["interval"],
        result["logged_value"],
        100 * result["action_distance"],
    )
    return result


def _gamma_of(agent: Agent, step: int) -> float:
    gamma = agent._settings.get("gamma", _DEFAULT_GAMMA)
    return schedules.value_at(gamma, step, agent.task.total_steps)


def _horizons(data: datasets.Dataset, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns which episodes are logged from their start, and for how many steps each counts.

    One that was cut short counts for its own length, as its logged return does. The policy
    may outlast one that terminated, up to the time limit if the logs show one.
    """
    episodes = (data.age[data.starts] == 0) & data.has_action[data.starts]
    if not episodes.any():
        raise errors.UserError("The dataset holds the beginning of no episode.")
    lengths = np.add.reduceat(data.has_action, data.starts, dtype=int)[episodes]
    ended = np.logical_or.reduceat(data.terminated, data.starts)[episodes]
    longest = lengths.max()
    limit = longest if longest in lengths[~ended] else 4 * longest
    horizons = np.where(ended, limit, lengths)
    if gamma < 1:
        steps = math.log(_NEGLIGIBLE_DISCOUNT, max(gamma, _NEGLIGIBLE_DISCOUNT))
        horizons = horizons.clip(max=math.ceil(steps))
    if horizons.max() > _MOST_HORIZON:
        raise errors.UserError(
            f"With a gamma of {gamma}, the estimate would span {horizons.max():,} steps, and "
            f"the most is {_MOST_HORIZON:,}. Give --gamma=0.999 or less."
        )
    return episodes, horizons


def _action_distance(data: datasets.Dataset, actions: specs.Nest) -> float:
    """Returns the mean, over all elements, of how far `actions` are from the logged ones.

    Another choice counts as 1. A number counts as a share of the logged actions' range.
    """
    distances = []
    nests = (specs.nest_of(data.spec.action_space), data.action, actions)
    for leaf, logged, chosen in zip(*map(specs.leaves, nests)):
        logged, chosen = logged[data.has_action], chosen[data.has_action]
        distance = logged != chosen
        if isinstance(leaf, spaces.Box):
            span = np.ptp(logged, axis=0).astype(float).clip(min=1e-30)
            distance = (abs(chosen - logged.astype(float)) / span).clip(max=1)
        distances += [*np.ravel(distance.mean(axis=0))]
    return float(np.mean(distances))
