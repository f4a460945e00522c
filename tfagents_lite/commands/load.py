"""A trained policy for the user's own loop."""

import os
import reprlib
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.agents import Agent, Mode
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.commands import policy_step
from tfagents_lite.commands.policy_inputs import PolicyInputs
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing


class Policy:
    """A trained policy, as `load` returns it.

    It acts in one environment or in a batch, and keeps their frame stacks and memory. So
    call `reset` before each episode.

    Attributes:
        observation_space: The Gymnasium space of one observation.
        action_space: The Gymnasium space of one action.
        observation_columns: If it was trained on a table, the names of the observation's
            columns, in order. The list is otherwise empty.
        action_columns: The names of the action's columns, in the same way.
        action_choices: For each action column, the words or sparse numbers that it gives,
            in the order of `q_values` and `probabilities`. It is empty if there are none.
    """

    def __init__(
        self,
        agent: Agent,
        deterministic: bool,
        seed: int,
        batch_size: int | None,
        wrapped: bool = False,
    ) -> None:
        self.observation_space = agent.spec.observation_space
        self.action_space = agent.spec.action_space
        self.observation_columns = list(agent.spec.labels.observation_columns)
        self.action_columns = list(agent.spec.labels.action_columns)
        self.action_choices = list(map(list, agent.spec.labels.choices))
        self._labelled = agent.spec.labelled
        self._batched = batch_size is not None
        self._reads_reward = agent.memory_feedback is not None
        self._inputs = PolicyInputs(agent.spec, batch_size, wrapped)
        count = batch_size or 1
        self._first = np.ones(count, bool)
        self._actor = agent.make_actor(
            count, Mode.DETERMINISTIC if deterministic else Mode.SAMPLE
        )
        # `step` gives Q-values even when every action is a random one.
        self._actor._always_runs_policy = True
        # Traced now, while the run's bindings are in force. Ones make a legal action mask.
        frame = specs.map_nest(np.ones_like, specs.zeros(self.observation_space, count))
        self._actor.act(frame, self._first)
        self._actor.seed(seed)

    def reset(self, rows: Any = None) -> None:
        """Says that the next observation begins an episode.

        Args:
            rows: The rows of a batch that begin one, as indices or a boolean mask. With
                None, all rows do.
        """
        if rows is None:
            self._first[:] = True
        else:
            self._first[_read_rows(rows, len(self._first))] = True

    def act(self, observation: Any, reward: Any = None) -> Any:
        """Returns the action for an observation. Both are in the environment's own spaces.

        Args:
            observation: One observation, or a batch. A policy with `observation_columns`
                also takes a mapping by those names.
            reward: The reward that came with the observation. Only a policy with
                `reads_previous` needs it, and not at an episode's start.
        """
        return self._for_caller(self._decide("act", observation, reward).action)

    def step(self, observation: Any, reward: Any = None) -> policy_step.PolicyStep:
        """Does what `act` does, and returns a `PolicyStep` with the agent's estimates too."""
        decision = self._decide("step", observation, reward)
        found = policy_step.from_extras(decision.extras, len(self._first))
        return policy_step.PolicyStep(
            **self._for_caller({"action": decision.action, **found})
        )

    def _decide(self, method: str, observation: Any, reward: Any) -> Decision:
        frame = self._inputs.observation(method, observation, self._first)
        if self._reads_reward and not self._first.all():
            self._actor.reward = self._inputs.reward(method, reward, self._first)
        decision = self._actor.decide(frame, self._first)
        self._first = np.zeros_like(self._first)
        return decision._replace(action=self._labelled(decision.action))

    def _for_caller(self, batch: specs.Nest) -> Any:
        """Returns copies: the actor keeps the last action."""
        if self._batched:
            return specs.map_nest(np.copy, batch)
        return specs.unbatch(batch)[0]


def _read_rows(rows: Any, count: int) -> np.ndarray:
    """Returns `rows` as an index into a batch of `count`."""
    try:
        index = np.asarray(rows)
    except ValueError:  # Lists of unequal lengths.
        index = np.asarray(None)
    if index.dtype == bool:
        if index.shape == (count,):
            return index
    elif index.ndim <= 1 and (index.dtype.kind in "iu" or not index.size):
        # Indices do not repeat, so these are meant as a mask.
        if index.shape == (count,) and set(index) <= {0, 1} and len(set(index)) < count:
            raise errors.UserError(
                f"reset reads integers as indices, and {reprlib.repr(rows)} looks like a "
                "mask. Give booleans, as in mask.astype(bool)."
            )
        if np.all((index >= -count) & (index < count)):
            return index.astype(np.intp)
    raise errors.UserError(
        f"reset takes indices from 0 to {count - 1}, or a mask of {count} booleans, not "
        f"{reprlib.repr(rows)}."
    )


def load(
    base_dir: str | os.PathLike[str],
    *,
    checkpoint: str | int = "last",
    deterministic: bool = True,
    seed: int = 0,
    batch_size: int | None = None,
    gin_bindings: parsing.Bindings = (),
) -> Policy:
    """Returns a run's `Policy`, for use in your own program. It makes no environment.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        deterministic: Whether the policy takes the best action. With False, it samples
            its actions, or is epsilon-greedy with `epsilon_eval`.
        batch_size: With a number, the policy takes and gives batches of that many rows,
            laid out as in Gymnasium's vector environments. With None, it takes one
            observation at a time.
    """
    if batch_size is not None:
        errors.check_integers(1, batch_size=batch_size)
    with open_run(base_dir, checkpoint, gin_bindings, needs_env=False) as run:
        if batch_size is not None:
            stack = specs.leaves(run.agent.spec.blank_stack())
            floats = sum(leaf.size for leaf in stack) + run.agent.memory_size
            errors.check_memory("The batch_size", batch_size * floats * 4, "Lower it.")
        return Policy(run.agent, deterministic, seed, batch_size, run.has_wrappers)
