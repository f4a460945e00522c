"""Refuses a task whose steps hindsight replay would relabel wrongly."""

import logging

import numpy as np

from tfagents_lite import errors, specs

_log = logging.getLogger(__name__)

ACHIEVED, DESIRED = specs.GOAL_KEYS
# Rounding can flip a sparse reward at the very edge of a goal, so a few steps may differ.
_TOLERATED_MISMATCHES = 2
_TOLERATED_SHARE = 1e-4
_SAMPLES_BEFORE_WARNING = 1_000


class GoalChecks:
    """Checks a task's spaces at once, and then the steps that are relabelled."""

    def __init__(self, spec: specs.EnvSpec) -> None:
        parts = specs.children(spec.observation_space)
        if not spec.has_goals:
            raise errors.UserError(
                f"Hindsight needs a Dict observation with '{ACHIEVED}' and '{DESIRED}', and "
                f"this one is {spec.observation_space}."
            )
        if spec.goals is None:
            raise errors.UserError(
                "Hindsight needs --env, to compute the rewards of goals."
            )
        forms = [
            specs.map_nest(
                lambda x: (x.shape, x.dtype.kind == "f"), specs.zeros(parts[key])
            )
            for key in specs.GOAL_KEYS
        ]
        if forms[0] != forms[1]:
            raise errors.UserError(
                f"Hindsight makes an {ACHIEVED} the {DESIRED}, but {parts[ACHIEVED]} is "
                f"unlike {parts[DESIRED]}."
            )
        spec.goals.check()
        self._unchanged: int | None = 0  # None once the question is settled.
        self._largest_reward = 0.0
        # The rows that any batch has found wrong, as a rare reward is seldom twice in one.
        self._wrong_rewards: set[int] = set()
        self._wrong_endings: set[int] = set()

    def compare(
        self,
        rows: np.ndarray,
        steps_played: int,
        stored: np.ndarray,
        computed: np.ndarray,
        crashed: np.ndarray,
        failed_to_end: np.ndarray,
    ) -> None:
        """Refuses methods that, for the steps' own goals, do not give what happened."""
        # Goals may be stored less precisely than the environment had them.
        self._largest_reward = np.abs([stored, computed]).max(
            initial=self._largest_reward
        )
        differs = abs(stored - computed) > 1e-3 * self._largest_reward
        wrong = np.flatnonzero(differs & ~crashed)
        self._wrong_rewards.update(rows[wrong])
        self._wrong_endings.update(rows[failed_to_end])
        tolerated = _TOLERATED_MISMATCHES + _TOLERATED_SHARE * steps_played
        if len(wrong) and len(self._wrong_rewards) > tolerated:
            raise errors.UserError(
                f"A step paid {stored[wrong[0]]:.6g}, but compute_reward gives "
                f"{computed[wrong[0]]:.6g} for its goals, so hindsight would learn from other "
                "rewards than the task's. The reward may depend on nothing but the two goals. "
                "A wrapper that changes the goals or the reward, or repeats actions, needs a "
                "compute_reward of its own, unless it is a RewardWrapper. A dataset must hold "
                "the rewards that the environment gives, with its wrappers."
            )
        if len(self._wrong_endings) > tolerated:
            raise errors.UserError(
                "compute_terminated says that a step's goals end the episode, but the step "
                "did not terminate. For hindsight, it may depend on nothing but the two goals."
            )

    def watch(self, own_reward: np.ndarray, new_reward: np.ndarray) -> None:
        """Warns once if new goals never change a reward. A right task may begin like that."""
        if self._unchanged is None:
            return
        self._unchanged += len(new_reward)
        if (new_reward != own_reward).any():
            self._unchanged = None
        elif self._unchanged >= _SAMPLES_BEFORE_WARNING:
            self._unchanged = None
            _log.warning(
                "Hindsight is doing nothing: no new goal has changed a reward. Make sure that "
                "compute_reward reads its two arguments, and not the environment's own goal."
            )
