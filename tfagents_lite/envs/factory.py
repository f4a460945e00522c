"""Builds a batch of environments from an id or a factory."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gin
import gymnasium as gym

from tfagents_lite import errors, specs
from tfagents_lite.envs import atari, construction, vector_factory
from tfagents_lite.envs.backends.backend import Backend, SerialBackend
from tfagents_lite.envs.backends.ray_workers import RayBackend
from tfagents_lite.envs.backends.workers import WorkerBackend
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.envs.goals import Goals

Wrapper = Callable[[Any], Any]

_BATCHED_HINT = "For a batched simulator, bind make_env.batched = True."


class NoEnvironmentError(errors.UserError):
    """None was named. An offline agent goes on with `spec`, whose spaces it must fill in."""

    def __init__(
        self,
        stack_size: int = 1,
        fill_behavior: str = "zeros",
        image_layout: str = "auto",
        clip_rewards: bool = False,
    ) -> None:
        super().__init__("Name an environment, as in --env=CartPole-v1.")
        self.spec = specs.EnvSpec(
            specs.UNKNOWN,
            specs.UNKNOWN,
            stack_size,
            fill_behavior,
            None,
            image_layout,
            clips_rewards=clip_rewards,
        )


@gin.configurable(denylist=["num_envs", "step_cap", "render_mode", "in_process"])
def make_env(
    env: str | Callable[..., gym.Env | gym.vector.VectorEnv] | None = None,
    num_envs: int = 1,
    *,
    batched: bool | None = None,
    kwargs: dict[str, Any] | None = None,
    wrappers: Sequence[Wrapper] = (),
    max_episode_steps: int | None = None,
    stack_size: int = 1,
    fill_behavior: str = "zeros",
    image_layout: str = "auto",
    clip_rewards: bool = False,
    terminal_on_life_loss: bool = False,
    num_workers: int = 0,
    ray_address: str | None = None,
    step_cap: int | None = None,
    render_mode: str | None = None,
    in_process: bool = False,
) -> EnvBatch:
    """Returns an `EnvBatch`: copies of an environment that step together.

    To bind a setting for evaluation alone, put `eval/` before it, as in
    `eval/make_env.wrappers = []`. See docs/how-to/environments.md.

    Args:
        env: A Gymnasium id, such as `'my_module:MyEnv-v0'`, or a function that makes one
            new environment at each call. `--env` sets it. Only an offline agent can do
            with None.
        num_envs: How many copies to make. Gin cannot bind it, because a run passes
            `Runner.num_envs`.
        batched: Whether one `VectorEnv` simulates all the copies. An id is then made by
            its `vector_entry_point`, and a function is called with `num_envs=`. With
            None, an id is batched if it has no other entry point. See
            docs/how-to/batched.md.
        kwargs: A dict of arguments for the environment's constructor, or None. Each copy
            gets its own deep copy of the values.
        wrappers: A list of wrapper classes, innermost first, for each copy or for the
            batched simulator. The logs show the rewards that they give. Any class that
            you import will do. Gin already knows `@ActionMaskFromInfo` and
            `@ActionMaskFromMethod`. It also knows Gymnasium's `@AddRenderObservation`,
            `@ClipReward`, `@FilterObservation`, `@FlattenObservation`,
            `@GrayscaleObservation`, `@RepeatAction`, `@RescaleAction`,
            `@ResizeObservation` and `@TimeAwareObservation`, whose own arguments can be
            bound.
        max_episode_steps: A time limit in steps, which replaces the environment's own.
            Agents bootstrap at a time limit, and not at a termination. With None, the
            environment's limit stays, or on Atari it is 27,000.
        stack_size: How many of the latest frames the agent sees at once.
        fill_behavior: What fills a stack before an episode's start: `'zeros'`, or
            `'first'` for copies of the first frame.
        image_layout: Where an image has its channels: `'channels_first'`,
            `'channels_last'` or `'auto'`. With `'auto'`, they come first if the first
            side is under 8, or if the last two sides are equal and the first differs.
            `'grid'` and `'grid_channels_first'` take any array of two or three axes as a
            grid of plain numbers, which are not divided by 255.
        clip_rewards: Whether the learner's rewards are clipped to [-1, 1]. Logged returns
            are never clipped.
        terminal_on_life_loss: Whether a drop in `info['lives']` ends the learner's
            episode. The game and its score go on.
        num_workers: How many processes the copies are divided among. With 0, they run in
            this process. A script that uses workers needs `if __name__ == "__main__":`. A
            batched simulator refuses workers.
        ray_address: Makes the workers Ray actors. Give `'HOST:PORT'` for a cluster,
            `'auto'` for the cluster that this machine belongs to, or `'local'` for a Ray
            of the run's own. With None, the workers are plain processes.
        step_cap: A further time limit, which never lengthens an episode, or None. Gin
            cannot bind it, because evaluation passes `Runner.eval_max_steps`.
        render_mode: Gymnasium's render mode, or None. Gin cannot bind it, because `play`
            passes it.
        in_process: Whether to step every copy in this process, without workers or ALE's
            vector environment. Gin cannot bind it, because a run passes `Runner.debug`.
    """
    errors.check_integers(1, num_envs=num_envs, stack_size=stack_size)
    errors.check_integers(0, num_workers=num_workers)
    errors.check_booleans(
        clip_rewards=clip_rewards, terminal_on_life_loss=terminal_on_life_loss
    )
    if batched is not None:
        errors.check_booleans(batched=batched)
    if max_episode_steps is not None:
        errors.check_integers(1, max_episode_steps=max_episode_steps)
        max_episode_steps = int(max_episode_steps)  # Gymnasium refuses NumPy's.
    if ray_address is not None and not (isinstance(ray_address, str) and ray_address):
        raise errors.UserError(
            f"make_env.ray_address must be 'host:port', 'auto' or 'local', not {ray_address!r}."
        )
    if ray_address and not num_workers:
        raise errors.UserError(
            "make_env.ray_address needs make_env.num_workers, the number of Ray actors. "
            "To step the environments here, bind make_env.ray_address = None."
        )
    if not isinstance(kwargs, dict | None):
        raise errors.UserError(f"make_env.kwargs must be a dict, not {kwargs!r}.")
    if not isinstance(wrappers, list | tuple) or not all(map(callable, wrappers)):
        raise errors.UserError(
            f"make_env.wrappers must be a list such as [@MyWrapper], not {wrappers!r}."
        )
    if env is None:
        raise NoEnvironmentError(stack_size, fill_behavior, image_layout, clip_rewards)
    if not (isinstance(env, str) or callable(env)):
        raise errors.UserError(
            f"env must be a Gymnasium id, or a function that makes one, not {env!r}. "
            "For a VectorEnv, give its class, or a function that takes num_envs."
        )
    kwargs = dict(kwargs or {})
    if render_mode:
        kwargs["render_mode"] = render_mode

    backend: Backend | None = None
    protocol = description = None
    registered = construction.look_up(env) if isinstance(env, str) else None
    has_single_form = registered is not None and registered.entry_point is not None
    if batched is None and registered and not has_single_form:
        batched = True
    if batched is False and registered and not has_single_form:
        raise errors.UserError(
            f"{registered.id} is only a batched simulator, and make_env.batched is False."
        )
    if batched and num_workers:
        raise errors.UserError(
            "make_env.num_workers shares out single environments, and a batched simulator "
            "steps all its copies itself. Bind make_env.num_workers = 0."
        )
    if registered and atari.is_atari(registered):
        protocol = atari.AtariProtocol()
        max_episode_steps = max_episode_steps or atari.MAX_EPISODE_STEPS
        description = {
            "env": env,
            **dataclasses.asdict(protocol),
            "frame_skip": atari.FRAME_SKIP,
            "screen_size": atari.SCREEN_SIZE,
            "max_episode_steps": max_episode_steps,
            "terminal_on_life_loss": terminal_on_life_loss,
        }
        needs_singles = kwargs or wrappers or protocol.noop_steps or num_workers
        if batched and needs_singles and not render_mode:
            raise errors.UserError(
                "ALE's vector environment takes no make_env.kwargs, make_env.wrappers or "
                "AtariProtocol.noop_steps. Bind make_env.batched = False."
            )
        if not (needs_singles or in_process or batched is False):
            limit = min(max_episode_steps, step_cap or max_episode_steps)
            game = registered.kwargs["game"]
            backend = atari.NativeBackend(game, protocol, num_envs, limit)
    # One environment often has more ways to render than its batched form.
    elif batched and not (render_mode and has_single_form and not wrappers):
        backend = vector_factory.make_backend(
            env, num_envs, kwargs, wrappers, max_episode_steps, step_cap
        )
    if backend is None:
        factory = functools.partial(
            _make_one, env, kwargs, protocol, max_episode_steps, wrappers, step_cap
        )
        if not num_workers or in_process or render_mode:
            backend = SerialBackend(factory, range(num_envs))
        elif ray_address:
            if isinstance(env, str) and ":" not in env:
                factory = functools.partial(
                    _register_and_make, construction.look_up(env), factory
                )
            backend = RayBackend(factory, num_envs, num_workers, ray_address)
        else:
            backend = WorkerBackend(factory, num_envs, num_workers)
    try:
        spec = specs.EnvSpec(
            backend.observation_space,
            backend.action_space,
            stack_size,
            fill_behavior,
            description,
            image_layout,
            clips_rewards=clip_rewards,
        )
        if spec.has_goals:
            here = getattr(backend, "env", None) or factory
            spec = dataclasses.replace(spec, goals=Goals(here))
        return EnvBatch(backend, spec, num_envs, clip_rewards, terminal_on_life_loss)
    except errors.UserError:
        backend.close()
        raise


def _register_and_make(
    spec: gym.envs.registration.EnvSpec, factory: Callable[[], gym.Env]
) -> gym.Env:
    """A Ray actor does not run the program's main module, which may have registered the id."""
    gym.registry.setdefault(spec.id, spec)
    return factory()


def _make_one(
    source: str | Callable[..., Any],
    kwargs: dict[str, Any],
    protocol: atari.AtariProtocol | None,
    max_episode_steps: int | None,
    wrappers: Sequence[Wrapper],
    step_cap: int | None,
) -> gym.Env:
    source, kwargs, wrappers = construction.copied((source, kwargs, wrappers))
    if isinstance(source, str) and protocol is None:
        env = _make_registered(source, kwargs, max_episode_steps)
    else:
        if isinstance(source, str):
            assert protocol
            env = protocol.make(source, kwargs)
        else:
            construction.check_arguments(source, kwargs)
            _check_makes_one(source, kwargs)
            env = source(**kwargs)
        _check_is_env("The environment factory", env)
        if max_episode_steps:
            env = gym.wrappers.TimeLimit(_without_time_limits(env), max_episode_steps)
    for wrapper in wrappers:
        env = wrapper(env)
        _check_is_env("Each of make_env.wrappers", env)
    construction.check_no_running_statistics(env)
    limit = env.spec and env.spec.max_episode_steps
    if step_cap and not (limit and limit <= step_cap):
        env = gym.wrappers.TimeLimit(env, step_cap)
    return env


def _check_makes_one(source: Callable[..., Any], kwargs: dict[str, Any]) -> None:
    count = inspect.signature(source).parameters.get("num_envs")
    if count and count.default is count.empty and "num_envs" not in kwargs:
        name = construction.name_of(source)
        raise errors.UserError(f"{name} needs num_envs. {_BATCHED_HINT}")


def _check_is_env(maker: str, env: Any) -> None:
    if isinstance(env, gym.vector.VectorEnv):
        fix = f"Runner.num_envs makes the copies. {_BATCHED_HINT}"
    elif isinstance(env, gym.Env):
        return
    elif any(base.__module__.startswith("gym.") for base in type(env).__mro__):
        fix = "It follows the old Gym API: port it, or convert it with Shimmy."
    else:
        fix = "Runner.num_envs makes the copies."
    raise errors.UserError(f"{maker} must return one gymnasium.Env, not {env!r}. {fix}")


def _without_time_limits(env: gym.Env) -> gym.Env:
    """Takes every `TimeLimit` out of a chain of wrappers."""
    if isinstance(env, gym.Wrapper):
        env.env = _without_time_limits(env.env)
        if isinstance(env, gym.wrappers.TimeLimit):
            return env.env
    return env


def _make_registered(
    env_id: str, kwargs: dict[str, Any], max_episode_steps: int | None
) -> gym.Env:
    creator: Any = construction.look_up(env_id).entry_point
    try:
        if isinstance(creator, str):
            creator = gym.envs.registration.load_env_creator(creator)
        construction.check_arguments(creator, kwargs)
        return gym.make(env_id, max_episode_steps, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise errors.UserError(f"{env_id} needs another package: {error}") from error
    except ImportError as error:
        # Gymnasium keeps retired ids, such as Hopper-v3, with a creator that only raises.
        if getattr(creator, "__module__", None) != gym.envs.__name__:
            raise
        latest = construction.look_up(env_id.rpartition("-v")[0])
        advice = "" if latest.entry_point is creator else f" The latest is {latest.id}."
        raise errors.UserError(f"Cannot make '{env_id}': {error}{advice}") from None
