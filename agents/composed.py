"""The one class that joins an actor, an experience and a learner."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.acting.actor import Choice, Decision, Mode
from tfagents_lite.agents.acting.device_stacker import DeviceStacker
from tfagents_lite.agents.acting.exploration import Exploration
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.experience.protocol import Experience, UpdateSchedule
from tfagents_lite.agents.learning import resets
from tfagents_lite.agents.learning.in_turn import Call, InTurn, Priorities
from tfagents_lite.agents.learning.overlap import Overlap
from tfagents_lite.agents.learning.protocol import Learner, Result, Scalars
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.settings import Settings
from tfagents_lite.device import frames
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.envs.factory import NoEnvironmentError
from tfagents_lite.envs.stacking import FrameStacker
from tfagents_lite.networks import weights
from tfagents_lite.networks.names import Parts
from tfagents_lite.replay import ReplayBuffer


class ComposedAgent(Agent):
    """The actor decides, the experience stores and gives batches, and the learner updates.

    A subclass only builds parts: it passes its kinds of networks, learner and exploration,
    and then sets `experience`.
    """

    experience: Experience
    _asks_for_env = True
    heeds_valid = True

    def __init__(
        self,
        settings: Settings,
        networks: type[Networks],
        learner: type[Learner],
        exploration: type[Exploration] = Exploration,
    ) -> None:
        self.offline |= settings.get("dataset_fraction") == 1
        task = settings.task = self._with_spaces(settings)
        self._can_overlap = "replay" in settings.declared and not self.offline
        self._can_keep_frames = "gamma" in settings.declared
        super().__init__(
            task,
            settings.optimizer,
            settings.learning_rate,
            settings.max_grad_norm,
            settings.jit_compile,
            settings.jit_compile_actor,
        )
        self._settings = settings
        self.exploration = exploration(settings)
        self._scaling = Scaling(
            task.spec,
            settings.get("normalize_observations", False),
            settings.get("normalize_rewards", False),
            networks.takes_any_statistics,
        )
        self._make_networks = lambda: networks(settings, self._scaling)
        with weights.seeded(task.seed):
            self.networks: Any = self._make_networks()
        self.parts = self.networks.parts | self._scaling.parts
        self.targets = [] if "target" in self.parts else self.networks.targets
        self.learner: Any = learner(self.networks, self.make_optimizer, self.rng)
        self._meaning = self.networks.meaning
        self.memory_size = self.networks.memory_size
        self.memory_feedback = self.networks.memory_feedback
        self._policy_has_extras = networks.has_extras
        self._decision: Decision | None = None
        self._in_turn = InTurn(self.record, self._write_priorities, self._is_remote)
        self._overlap: Overlap | None = None  # Made at its first use.
        self._updates: dict[Any, Compiled] = {}  # For each variant of the learner's.

    def _with_spaces(self, settings: Settings) -> specs.Task:
        """Returns the task. With no environment, its spaces are those of the dataset."""
        task = settings.task
        if self.offline or task.spec.action_space is not specs.UNKNOWN:
            spec = datasets.with_spaces_of(settings.get("dataset"), task.spec)
            return dataclasses.replace(task, spec=spec)
        if settings.get("dataset") is None:
            raise NoEnvironmentError()
        raise errors.UserError(
            f"{NoEnvironmentError()} To learn from the dataset alone, bind "
            f"{settings.owner}.dataset_fraction = 1, or choose iql, td3_bc or cql."
        )

    # Acting.

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        return self.networks.policy(observation, first, memory, rng, mode)

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        self.experience.truncate(first)  # A loop of the user's may have reset them.
        self.actor.epsilon = self.exploration.epsilons(self.steps)
        if self.networks.scheduled:
            self.networks.follow_schedules(self.steps)
        self.actor.compiled.riders = self._in_turn.unread
        self._decision = self.actor.decide(observation, first)
        if self._overlap:
            self._overlap.release()
        return self._decision.action

    @property
    def evaluation_mode(self) -> Mode:  # type: ignore[override]
        is_greedy = self._settings.get("deterministic_eval", True)
        has_epsilon = "epsilon_eval" in self._settings.declared
        return Mode.DETERMINISTIC if is_greedy and not has_epsilon else Mode.SAMPLE

    @property
    def epsilon_eval(self) -> float:  # type: ignore[override]
        return self._settings.get("epsilon_eval", 0.0)

    def _make_stacker(self, num_envs: int) -> FrameStacker:
        if not frames.stay_on_device(self.task):
            return FrameStacker(self.spec, num_envs)
        has_xla = self._settings.jit_compile_actor and not self.task.debug
        return DeviceStacker(self.spec, num_envs, rides=has_xla)

    # Learning.

    def observe(self, step: specs.Step) -> None:
        self._in_turn.wait()  # A new step takes the largest priority so far.
        self.experience.add(self._decision, self._with_bonus(step))
        self._decision = None
        if self.memory_feedback:
            self.actor.reward = np.asarray(step.reward, np.float32)
        self._advance(step.num_valid)

    def update(self) -> None:
        if not self.offline:
            raise errors.UserError(f"{type(self).__name__} learns in observe.")
        self._in_turn.wait()
        self._advance(1)

    def _advance(self, count: int) -> None:
        """Counts new steps, and makes the updates that they make due."""
        before = self.steps
        self.steps += count
        calls = self._calls_due(before, self.steps)
        if not self._overlaps:
            self._in_turn.launch(calls)
        elif round_of_calls := list(calls):  # All its batches are drawn now.
            self._write_priorities(self._started_overlap().launch(round_of_calls))
        self.learner.after_steps(before, self.steps, self._fresh_networks)

    def _calls_due(self, before: int, after: int) -> Iterator[Call]:
        """Returns the updates and target syncs of the steps in (before, after], in order."""
        before = max(before, self.experience.learning_starts)
        syncs = self.learner.targets.sync_steps(before, after)
        if not syncs:
            return self._updates_due(before, after)
        return self._with_syncs(before, after, syncs)

    def _with_syncs(self, before: int, after: int, syncs: range) -> Iterator[Call]:
        for step in range(before + 1, after + 1):
            yield from self._updates_due(step - 1, step)
            if step in syncs:
                yield Call(self._sync_targets.bind())

    def _updates_due(self, before: int, after: int) -> Iterator[Call]:
        for draw in self.experience.batches(before, after, self.steps):
            self._in_turn.wait_for_priorities()
            arrays, keys = draw()
            yield from map(Call, self.experience.frame_writes(self.wait))
            values = self.scheduled_values()
            variant = self.learner.next_variant(self.steps)
            if variant not in self._updates:
                update = functools.partial(self._update_in_graph, variant)
                self._updates[variant] = self._compile_with(
                    "jit_compile", update, self._is_remote
                )
            yield Call(self._updates[variant].bind(arrays, values), keys, True)

    def scheduled_values(self) -> dict[str, np.float32]:
        """Returns what the learner's schedules stand at, but for those that are None."""
        return {
            name: self.schedule_value(schedule)
            for name in self.learner.scheduled
            if (schedule := self._settings.get(name)) is not None
        }

    def _update_in_graph(self, variant: Any, arrays: Any, values: Scalars) -> Result:
        def update(batch: Any) -> Result:
            metrics, priorities = self.learner.update(batch, values, variant)
            if "mean_q" in metrics:
                metrics["mean_q"] = self._scaling.in_reward_units(metrics["mean_q"])
            return metrics, priorities

        return self.experience.feed(self.experience.gather(arrays), update)

    def _write_priorities(self, pairs: list[Priorities]) -> None:
        for keys, priorities in pairs:
            self.experience.set_priorities(keys, priorities)

    def _with_bonus(self, step: specs.Step) -> specs.Step:
        """Adds the auxiliary losses' bonuses, if they give any, to the reward."""
        if not (self.networks.auxiliary.has_bonus and step.num_valid):
            return step
        bonus = self._bonus(self.actor.next_stack(step.next_observation))
        if step.valid is not None:
            bonus = np.where(step.valid, bonus, np.float32(0))
        if not np.isfinite(bonus).all():
            raise errors.UserError(
                f"An auxiliary loss gave the bonus {bonus} at step {self.steps}."
            )
        self.record({"bonus": bonus[step.valid_rows].mean()})
        return step._replace(reward=step.reward + bonus)

    @functools.cached_property
    def _bonus(self) -> Compiled:
        gather, bonus = self.actor.stacker.gather, self.networks.auxiliary.bonus
        return self._compile_actor(lambda stack: bonus(gather(stack)))

    @functools.cached_property
    def _sync_targets(self) -> Compiled:
        return self.compile(self.learner.targets.sync)

    @property
    def _overlaps(self) -> bool:
        return self.task.overlap and not self.task.debug

    def _started_overlap(self) -> Overlap:
        if self._overlap is None:
            self._overlap = Overlap(
                self.actor.compiled, self.parts, self.record, self._is_remote
            )
        return self._overlap

    def wait(self) -> None:
        self._in_turn.wait()
        if self._overlap:
            self._overlap.wait()

    # What the runner asks of the parts.

    @property
    def replay(self) -> ReplayBuffer | None:  # type: ignore[override]
        self._in_turn.wait()  # For its priorities.
        return self.experience.replay

    @property
    def update_schedule(self) -> UpdateSchedule:  # type: ignore[override]
        experience = self.experience
        return UpdateSchedule(experience.learning_starts, experience.update_period)

    def prepare(self) -> None:
        self.experience.prepare()
        super().prepare()

    def truncate(self, lost: np.ndarray) -> None:
        self.experience.truncate(lost)

    def metrics(self) -> dict[str, float]:
        metrics = super().metrics() | self.experience.metrics(self.steps)
        if self.offline:
            return metrics
        return metrics | self.exploration.metrics(self.steps)

    def state(self) -> dict[str, Any]:
        state = super().state()
        for part in (self.exploration, self.experience, self.learner):
            state |= part.state()
        return state | {"overlap": self._overlap and self._overlap.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.wait()
        self.experience.restore(state)
        super().restore(state)
        self.exploration.restore(state)
        self.learner.restore(state)
        if self._overlap or (self._overlaps and state["overlap"]):
            self._started_overlap().restore(state["overlap"])

    def forget_replay(self) -> None:
        """Waits for `min_replay_history` new steps before it learns again."""
        self._in_turn.wait()
        state = self.experience.state() | {"steps": self.steps, "stored": 0}
        self.experience.restore(state)
        if self._overlap:
            self._overlap.forget_priorities()

    # Changing it while it trains.

    def reset_layers(self, *names: str, keep: float = 0.0) -> None:
        errors.check_numbers(0, 1, keep=keep)
        chosen = resets.choose(self.networks.parts, names)
        fresh = self._fresh_networks()
        resets.perturb(chosen, fresh.parts, self.learner.targets.pairs, keep)
        self.learner.reset_optimizers(list(chosen.values()))

    def _fresh_networks(self) -> Any:
        """Returns newly drawn networks, once no update is changing the present ones."""
        self.wait()
        with weights.seeded(int(self.host_rng.integers(2**62))):
            return self._make_networks()

    def _check_change(self, name: str) -> None:
        self.exploration.check_used(name)
        self.experience.check_settings()

    def _start_warm(self, whole: bool) -> None:
        self.experience.check_warm_start()
        self.learner.targets.copy()
        self.exploration.warm_started |= whole

    def _training_layers(self) -> Parts:
        return {"targets": self.targets, "auxiliary": self.networks.auxiliary.layers}
