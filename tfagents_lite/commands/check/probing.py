"""Plays random legal actions, and then repeats them in fresh copies of the environment.

`EnvBatch` itself refuses results that break the spaces or the masks.
"""

import collections
import contextlib
import dataclasses
import enum
import statistics
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import specs
from tfagents_lite.config import operative
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.envs import atari, factory, infos
from tfagents_lite.envs.backends.backend import SerialBackend
from tfagents_lite.envs.backends.vector import VectorBackend
from tfagents_lite.envs.batch import EnvBatch, Game
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.networks import distributions

PLAY_STEPS = 5_000
PLAY_SECONDS = 6.0
REPEAT_STEPS = 500
REPEAT_SECONDS = 1.5
_REPEATED_EPISODES = 3
# A prime, so that short episodes are sampled at each of their steps.
_SAMPLE_PERIOD = 17


class Repeatability(enum.Enum):
    """Whether an episode can be played again from its seed and actions, as on resume."""

    EXACT = "exact: an episode follows from its seed and its actions"
    IGNORES_SEED = "not exact: the environment ignores its seed"
    OUTLIVES_EPISODE = "not exact: some state outlives an episode"
    BATCHED = (
        "not exact: a batched simulator's open episodes are closed and started anew"
    )
    ALE_OPEN_GAMES = (
        "not exact: ALE keeps its seed, but its open games are closed and started anew"
    )


@dataclasses.dataclass
class Probe:
    """What random play showed.

    Attributes:
        time_limit: The most steps that an episode can take, if that is known.
        frames: A sample of the observations, each a batch of one.
        rewards: Of every step, as the learner sees them.
        ends: For every step, whether it ended the learner's episode.
        info_keys: Those of the infos, nested ones as 'a/b'.
        unseen_info_keys: Those of `Runner.info_keys` that no info had.
        out_of_bounds: For each float Box that was left, the first value outside it.
    """

    spec: specs.EnvSpec
    time_limit: int | None
    frames: list[specs.Nest] = dataclasses.field(default_factory=list)
    rewards: list[float] = dataclasses.field(default_factory=list)
    ends: list[bool] = dataclasses.field(default_factory=list)
    games: list[Game] = dataclasses.field(default_factory=list)
    info_keys: set[str] = dataclasses.field(default_factory=set)
    unseen_info_keys: list[str] = dataclasses.field(default_factory=list)
    out_of_bounds: dict[str, str] = dataclasses.field(default_factory=dict)
    repeatability: Repeatability = Repeatability.EXACT

    @property
    def mean_length(self) -> float | None:
        """None if no episode ended."""
        return statistics.fmean(g.length for g in self.games) if self.games else None

    @property
    def summary(self) -> str:
        kept = "spaces and masks" if self.spec.has_action_mask else "spaces"
        text = f"{len(self.rewards):,} steps fit the {kept}; "
        text += f"{len(self.games):,} episode(s) ended"
        if self.games:
            score = statistics.fmean(game.score for game in self.games)
            text += f", with mean return {score:.4g} and length {self.mean_length:,.0f}"
        return text


class _Move(NamedTuple):
    """An action, with checksums of what came before it and after it."""

    before: int
    action: specs.Nest
    after: int


class _EpisodeStart(NamedTuple):
    step: int
    state: dict[str, Any]


def probe(runner: Runner) -> Probe | None:
    """Returns None if the run names no environment. One copy is open at a time."""

    def fresh_copy() -> contextlib.closing[EnvBatch]:
        return contextlib.closing(runner.make_env(num_envs=1, in_process=runner.debug))

    try:
        first_copy = fresh_copy()
    except factory.NoEnvironmentError:
        return None
    with first_copy as envs:
        found = Probe(envs.spec, _time_limit(envs))
        found.unseen_info_keys = list(runner.info_keys)
        moves, starts = _play(envs, runner.seed, found)
    with fresh_copy() as envs:
        envs.reset(runner.seed)
        keeps_seed = _repeats(envs, moves)
    if not keeps_seed:
        found.repeatability = Repeatability.IGNORES_SEED
    elif isinstance(envs.backend, atari.NativeBackend):
        found.repeatability = Repeatability.ALE_OPEN_GAMES
    elif isinstance(envs.backend, VectorBackend):
        found.repeatability = Repeatability.BATCHED
    else:
        with fresh_copy() as envs:
            for start in reversed(starts):
                lost = envs.restore(start.state).any()
                if lost or not _repeats(envs, moves[start.step :]):
                    found.repeatability = Repeatability.OUTLIVES_EPISODE
                    break
    return found


def _time_limit(envs: EnvBatch) -> int | None:
    if envs.spec.protocol:
        return envs.spec.protocol["max_episode_steps"]
    bound = operative.in_use().get("make_env.max_episode_steps", "")
    if bound.isdecimal():
        return int(bound)
    registered = None
    if isinstance(envs.backend, SerialBackend):
        registered = envs.backend.envs[0].spec
    elif isinstance(envs.backend, VectorBackend):
        registered = envs.backend.env.spec
    return getattr(registered, "max_episode_steps", None)


def _play(
    envs: EnvBatch, seed: int, found: Probe
) -> tuple[list[_Move], Sequence[_EpisodeStart]]:
    """Fills in `found`. Returns every move, and where the last few episodes started."""
    envs.reset(seed)
    choose = _random_policy(envs.spec, seed)
    choose(envs.observation)  # Traces it, before the clock starts.
    parts = specs.named_leaves(
        "observation", specs.nest_of(envs.spec.observation_space)
    )
    moves: list[_Move] = []
    starts = collections.deque[_EpisodeStart](maxlen=_REPEATED_EPISODES)
    deadline = time.perf_counter() + PLAY_SECONDS
    while len(moves) < PLAY_STEPS and time.perf_counter() < deadline:
        if len(moves) % _SAMPLE_PERIOD == 0:
            found.frames.append(specs.map_nest(np.copy, envs.observation))
        before = _checksum(envs.observation)
        action = choose(envs.observation)
        step = envs.step(action)
        moves.append(_Move(before, action, _result_checksum(step)))
        if not step.num_valid:
            continue
        found.rewards.append(float(step.reward[0]))
        found.ends.append(bool(step.terminated[0] or step.truncated[0]))
        found.games += envs.finished
        info = envs.outcome.infos[0]
        found.info_keys.update(info, infos.names(info))
        found.unseen_info_keys = [
            key for key in found.unseen_info_keys if infos.read(info, key) is None
        ]
        if step.first[0]:
            _note_out_of_bounds(parts, step.observation, found.out_of_bounds)
        _note_out_of_bounds(parts, step.next_observation, found.out_of_bounds)
        if envs.finished:
            starts.append(_EpisodeStart(len(moves), envs.state()))
    return moves, starts


def _random_policy(
    spec: specs.EnvSpec, seed: int
) -> Callable[[specs.Nest], specs.Nest]:
    """Returns a policy that is uniform over legal choices, and Gaussian in a Box."""
    single_frames = dataclasses.replace(spec, stack_size=1)
    codec = distributions.ActionCodec(spec.action_space)
    rng = tf.random.Generator.from_seed(seed)

    def choose(observation: specs.Nest) -> specs.Nest:
        distribution = distributions.ActionDistribution(
            codec,
            logits=tf.zeros([1, codec.num_logits]),
            log_std=tf.zeros(codec.num_continuous),
            mask=distributions.action_mask(single_frames, observation),
        )
        return codec.decode(distribution.sample(rng))

    return Compiled(choose, jit_compile=False)


def _repeats(envs: EnvBatch, moves: Sequence[_Move]) -> bool:
    """Stops at the first difference, as the actions after it might be illegal."""
    deadline = time.perf_counter() + REPEAT_SECONDS
    for move in moves[:REPEAT_STEPS]:
        if _checksum(envs.observation) != move.before:
            return False
        if _result_checksum(envs.step(move.action)) != move.after:
            return False
        if time.perf_counter() > deadline:
            break
    return True


def _result_checksum(step: specs.Step) -> int:
    result = (step.next_observation, step.reward, step.terminated, step.truncated)
    return _checksum(result)


def _checksum(nest: specs.Nest) -> int:
    return zlib.crc32(b"".join(leaf.tobytes() for leaf in specs.leaves(nest)))


def _note_out_of_bounds(
    parts: dict[str, spaces.Space],
    observation: specs.Nest,
    out_of_bounds: dict[str, str],
) -> None:
    for (name, box), (value,) in zip(parts.items(), specs.leaves(observation)):
        if not (isinstance(box, spaces.Box) and box.dtype.kind == "f"):
            continue
        value = np.asarray(value)
        outside = (value < box.low) | (value > box.high)
        if name not in out_of_bounds and outside.any():
            low = box.low[outside][0]
            high = box.high[outside][0]
            out_of_bounds[name] = f"{value[outside][0]:g}, outside [{low:g}, {high:g}]"
