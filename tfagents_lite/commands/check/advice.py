"""Warns of what usually stops learning."""

import dataclasses
import re
from collections.abc import Iterator

import keras
import numpy as np

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.commands.check import networks
from tfagents_lite.commands.check.probing import Probe, Repeatability
from tfagents_lite.commands.check.timing import Estimate
from tfagents_lite.config import operative
from tfagents_lite.envs import masks
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.networks.preprocessing import preprocess

# A root mean square outside these is far from unit scale.
_SMALLEST_SCALE = 0.01
_LARGEST_SCALE = 25.0
_SMALLEST_FEATURE_MAP = 4  # Pixels a side.

_SEED_WARNINGS = {
    Repeatability.IGNORES_SEED: (
        "The environment ignores its seed: the same seed and actions gave another episode. "
        "Runs will not repeat, and a resume will not be exact. Call "
        "super().reset(seed=seed), and draw only from self.np_random."
    ),
    Repeatability.OUTLIVES_EPISODE: (
        "The environment keeps state from one episode to the next: in a fresh copy, an "
        "episode's seed and actions gave another episode. A resume will not be exact. "
        "Set all of its state in reset."
    ),
}


def about_run(runner: Runner, agent: Agent, probe: Probe | None) -> Iterator[str]:
    if probe:
        if probe.repeatability in _SEED_WARNINGS:
            yield _SEED_WARNINGS[probe.repeatability]
        yield from _bounds(probe)
        yield from _unused_mask(probe)
        yield from _misnamed_mask(probe.spec)
        yield from _unseen_info_keys(probe)
        yield from _observation_scale(agent, probe)
        yield from _endless_episodes(runner, probe)
    if probe and not agent.offline:
        yield from _constant_reward(agent, probe)
        yield from _reward_scale(probe)
        yield from _support(agent, probe)
    yield from _small_image(agent)
    yield from _risky_layers(agent)
    yield from _no_update(runner, agent)


def about_estimate(estimate: Estimate) -> Iterator[str]:
    if estimate.unsaved_noise:
        yield (
            f"The agent draws random numbers from {estimate.unsaved_noise}. Checkpoints "
            "do not hold that stream, so a resume will not be exact. Use "
            "keras.layers.Dropout in place of tf.nn.dropout, or draw from keras.random "
            "with a keras.random.SeedGenerator that is an attribute of your layer."
        )
    if estimate.unrepeatable:
        yield (
            "The run trains, but it is not repeatable: two runs of a seed will differ, and "
            f"so will a resume. TensorFlow says: {estimate.unrepeatable}"
        )
    if not estimate.updates_tried:
        yield (
            "The first update was not reached in the time that check allows itself. "
            "Learning is untried, and the time leaves it out."
        )


def resume(agent: Agent, probe: Probe | None) -> Repeatability:
    """An offline agent has no episodes to put back."""
    return probe.repeatability if probe and not agent.offline else Repeatability.EXACT


def _bounds(probe: Probe) -> Iterator[str]:
    for name, value in probe.out_of_bounds.items():
        yield (
            f"The {name} gave {value}, the bounds of its space. It is learnt from as it "
            "is: correct the value or the bounds."
        )


def _unused_mask(probe: Probe) -> Iterator[str]:
    if specs.ACTION_MASK in probe.info_keys and not probe.spec.has_action_mask:
        yield (
            "The environment's info has an action_mask, which agents do not read there. "
            "Bind make_env.wrappers = [@ActionMaskFromInfo]."
        )


def _unseen_info_keys(probe: Probe) -> Iterator[str]:
    for key in probe.unseen_info_keys:
        hint = errors.suggestion(str(key), map(str, probe.info_keys))
        yield (
            f"Runner.info_keys names '{key}', which no info had in random play of "
            f"training's environment.{hint}"
        )


def _misnamed_mask(spec: specs.EnvSpec) -> Iterator[str]:
    choices = masks.count_choices(specs.nest_of(spec.action_space))
    if spec.has_action_mask or not choices:
        return
    for key, leaf in specs.children(spec.observation_space).items():
        if re.search("mask|legal|valid", str(key).lower()) and leaf.shape == (choices,):
            yield (
                f"The observation's '{key}' looks like an action mask, but agents obey only "
                f"one that is named '{specs.ACTION_MASK}'."
            )


def _risky_layers(agent: Agent) -> Iterator[str]:
    layers = list(networks.all_layers(agent))
    has_batch_norm = any(isinstance(x, keras.layers.BatchNormalization) for x in layers)
    if has_batch_norm and not agent.offline:
        yield (
            "The network has batch normalisation. Updates use a batch's statistics, while "
            "acting and targets use the running ones, which often makes values diverge. "
            "LayerNormalization is safer."
        )
    if any(getattr(x, "data_format", None) == "channels_first" for x in layers):
        yield (
            "A layer of the network reads channels first, perhaps by your keras.json, but "
            "images arrive as [B, H, W, C]. Give it data_format='channels_last'."
        )


def _observation_scale(agent: Agent, probe: Probe) -> Iterator[str]:
    name = "normalize_observations"
    if _is_on(name) or agent._settings.get(name):
        return
    frames = specs.map_nest(lambda *rows: np.concatenate(rows), *probe.frames)
    inputs = preprocess(dataclasses.replace(probe.spec, stack_size=1), frames)
    for name, leaf in specs.named_leaves("observation", inputs).items():
        scale = _root_mean_square(np.asarray(leaf)).max(initial=0)
        if _is_far_from_one(scale):
            yield (
                f"The {name} is far from unit scale: its largest element is typically "
                f"{scale:.3g} in size. {_rescaling('normalize_observations')}"
            )


def _constant_reward(agent: Agent, probe: Probe) -> Iterator[str]:
    """A reward that never changes still teaches, if it makes an early end better or worse."""
    ends_teach = any(probe.rewards) and not all(game.truncated for game in probe.games)
    is_constant = len(set(probe.rewards)) == 1 and not ends_teach
    if not is_constant or agent._settings.get("hindsight"):
        return
    fix = "Shape the reward, start episodes nearer to it, or give --dataset some that reach it."
    if probe.spec.has_goals:
        fix = "The task has goals, so use hindsight: the preset sac_her or dqn_her."
    yield (
        f"The reward was {probe.rewards[0]:g} at each of {len(probe.rewards):,} random steps, "
        f"so the agent may find nothing to learn from. {fix}"
    )


def _reward_scale(probe: Probe) -> Iterator[str]:
    rewards = np.array([reward for reward in probe.rewards if reward])
    if _is_on("normalize_rewards") or not len(rewards):
        return
    scale = _root_mean_square(rewards)
    if _is_far_from_one(scale):
        yield (
            f"Rewards are far from unit scale: those that are not 0 are typically "
            f"{scale:.3g} in size. {_rescaling('normalize_rewards')}"
        )


def _support(agent: Agent, probe: Probe) -> Iterator[str]:
    support = agent._meaning.get("support")
    if support is None or _is_on("normalize_rewards"):
        return  # With scaled rewards, the support's units are not known until training.
    gamma = schedules.value_at(agent._settings.gamma, 0, agent.task.total_steps)
    returns = _discounted_returns(probe.rewards, probe.ends, gamma)
    margin = 0.01 * (support[-1] - support[0])
    if returns.min() < support[0] - margin or returns.max() > support[-1] + margin:
        yield (
            f"Discounted returns of random play run from {returns.min():.3g} to "
            f"{returns.max():.3g}, beyond the categorical support of {support[0]:g} to "
            f"{support[-1]:g}, so values will be clipped. Widen vmin and vmax."
        )


def _discounted_returns(
    rewards: list[float], ends: list[bool], gamma: float
) -> np.ndarray:
    """Returns the discounted sum from each step to the end of its episode."""
    returns = np.zeros(len(rewards))
    following = 0.0
    for t in reversed(range(len(rewards))):
        following = rewards[t] + (0.0 if ends[t] else gamma * following)
        returns[t] = following
    return returns


def _endless_episodes(runner: Runner, probe: Probe) -> Iterator[str]:
    if not (probe.games or probe.time_limit):
        yield (
            f"No episode ended in {len(probe.rewards):,} random steps. If they can go on "
            "for ever, no return is logged, and each evaluation episode takes "
            f"{runner.eval_max_steps:,} steps. Bind make_env.max_episode_steps."
        )


def _small_image(agent: Agent) -> Iterator[str]:
    maps = list(networks.feature_maps(agent))
    if not maps:
        return
    name, (height, width) = min(maps, key=lambda named: max(named[1]))
    if max(height, width) < _SMALLEST_FEATURE_MAP:
        yield (
            f"The image is too small for its encoder: the layer {name} leaves "
            f"{height} x {width} pixels of it. Enlarge it with @ResizeObservation, or bind "
            "a network with smaller strides, such as @GridCNN, or @MLP."
        )


def _no_update(runner: Runner, agent: Agent) -> Iterator[str]:
    period = agent.update_schedule.update_period
    first_update = (agent.update_schedule.learning_starts // period + 1) * period
    if first_update >= runner.steps + runner.num_envs:
        yield (
            f"The run would end at step {runner.steps:,}, before its first update at step "
            f"{first_update:,}. Raise --steps."
        )


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    """Reduces the first axis."""
    return np.sqrt(np.mean(np.square(values, dtype=np.float64), axis=0))


def _is_far_from_one(scale: np.ndarray) -> bool:
    return bool(0 < scale < _SMALLEST_SCALE or scale > _LARGEST_SCALE)


def _setting(argument: str) -> str:
    """Returns the value, as text, of the run's setting with this argument, or ''."""
    for name, value in operative.in_use().items():
        if name.endswith(f".{argument}"):
            return value
    return ""


def _is_on(argument: str) -> bool:
    return _setting(argument) == "True"


def _rescaling(argument: str) -> str:
    if _setting(argument):
        return f"Bind the agent's {argument} to True, or rescale with a wrapper."
    return "Rescale with a wrapper."
