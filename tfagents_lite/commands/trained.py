"""Opens a run for the commands that only read its weights."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

import gin
import keras
import numpy as np

from tfagents_lite import agents, errors, networks, specs
from tfagents_lite.agents.acting.actor import Actor
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.saving import arguments, weights_file
from tfagents_lite.commands.log import show_messages
from tfagents_lite.config import parsing, reopening, unused, values
from tfagents_lite.config.mistakes import Key
from tfagents_lite.config.saved import Purpose
from tfagents_lite.device import hardware, precision
from tfagents_lite.envs import construction, eval_scope
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment import checkpoints, evaluation, seeding
from tfagents_lite.experiment.folder import RunFolder
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.settings import redaction
from tfagents_lite.settings.declarations import Need
from tfagents_lite.storage.layout import AGENT

_log = logging.getLogger(__name__)

_MAKE_ENV = "tfagents_lite.envs.factory.make_env"
_EVAL_ENV = f"{eval_scope.PREFIX}make_env.env"
# What a saved agent's arguments may name.
_LIBRARY = {
    x: getattr(module, x) for module in (agents, networks) for x in module.__all__
}
_LIBRARY["normalized_encoder"] = agents.pqn.normalized_encoder


@dataclasses.dataclass(frozen=True)
class Trained:
    runner: Runner
    agent: Agent
    step: int
    has_wrappers: bool  # Whether it was trained through `make_env.wrappers`.
    check_bindings: Callable[[], None]  # To be called once all that reads them is made.

    def open_game(
        self, episodes: int, seed: int, render_mode: str | None = None
    ) -> tuple[EnvBatch, Actor]:
        """Returns environments, only one if it is to be shown, and an actor for them."""
        errors.check_integers(1, episodes=episodes)
        errors.check_integers(0, seed=seed)
        # For an environment that draws from the global streams, which `open_run` restores.
        global_seed = np.random.SeedSequence([seed, 3]).generate_state(1)[0]
        keras.utils.set_random_seed(int(global_seed))
        envs = self.runner.open_eval_envs(
            1 if render_mode else episodes, render_mode=render_mode
        )
        self.check_bindings()
        evaluation.check_fits(self.agent, envs.spec)
        envs.translate = self.agent.spec.translation_to(envs.spec)
        return envs, self.agent.make_actor(envs.num_envs, self.agent.evaluation_mode)


@contextlib.contextmanager
def open_run(
    base_dir: str | os.PathLike[str],
    checkpoint: str | int,
    gin_bindings: parsing.Bindings,
    env: Any = None,
    needs_env: bool = True,
    gin_files: parsing.Files = (),
    checks: bool = True,
) -> Iterator[Trained]:
    """Rebuilds the agent under the run's own configuration, which lasts for the block.

    The caller's global random streams are as they were afterwards.

    Args:
        gin_files: Read after the run's own.
        checks: With False, the caller makes more that reads bindings, and then checks them.
    """
    show_messages()
    folder = RunFolder(base_dir)
    is_saved_agent = (folder.path / AGENT).exists() and not folder.config.exists()
    recorded = {} if is_saved_agent else folder.read()["settings"]
    saved = checkpoints.read_weights(folder.path, checkpoint)
    if (
        is_saved_agent
    ):  # Its own file says how to build it, whichever weights are chosen.
        saved["arguments"] = checkpoints.read_weights(folder.path, "last")["arguments"]
    with parsing.isolated():
        if is_saved_agent:
            recorded = _bind_saved_arguments(saved)
        purpose = Purpose.PLAY if needs_env else Purpose.ACT
        files = [folder.config] * (not is_saved_agent) + parsing.as_list(gin_files)
        given = parsing.parse(files, gin_bindings, {"make_env.env": env}, purpose)
        if env is not None and _has_own_env(recorded):
            parsing.bind({_EVAL_ENV: env})
        need = Need.PLAY if needs_env else Need.ACT
        reopening.check_objects_given(recorded, need)
        # Whether a table's columns matter shows once a dataset has been read, or not.
        others = {key for key in given if not key[1].endswith(".Columns")}
        unused.check_given_matter(others, recorded, need)
        if needs_env:
            _drop_kwargs_not_taken(given)
        check_bindings = functools.partial(unused.check_given_used, given, recorded)
        with (
            contextlib.closing(Runner()) as runner,
            seeding.seeded(runner.seed),
            hardware.using(_device(runner, given, needs_env)),
        ):
            if not needs_env:  # `load` and `export` work with whole stacks.
                runner.frames_on_device = False
            if is_saved_agent and (own := saved["arguments"]["own"]):
                runner.agent = arguments.with_own(runner.agent, own, _LIBRARY)
            agent = runner.make_agent(specs.EnvSpec.from_json(saved["spec"]))
            weights_file.load(agent, saved, folder.path, weights_file.Route.SAME_AGENT)
            for layer in (layer for part in agent.parts.values() for layer in part):
                # So that an export suits any machine, and acts as `load` does.
                precision.choose(layer, mixed_precision=False)
            if checks and not needs_env:
                check_bindings()
            wrapped = recorded.get("make_env.wrappers", "[]") != "[]"
            yield Trained(runner, agent, saved["step"], wrapped, check_bindings)


def _device(runner: Runner, given: set[Key], needs_env: bool) -> str:
    """A run that insisted on a GPU still opens where there is none."""
    if (*parsing.RUNNER, "device") in given or (needs_env and runner.device == "cpu"):
        return runner.device
    return "auto"


def _bind_saved_arguments(saved: dict[str, Any]) -> dict[str, str]:
    """Binds what `Agent.save` described. Returns the objects that it could not describe."""
    unknown = {}
    for name, described in saved["arguments"]["bindings"].items():
        try:
            parsing.bind({name: arguments.rebuild(described, _LIBRARY)})
        except KeyError:
            unknown[name] = "<a Python object>"
    spec = saved["spec"]
    if not spec["protocol"]:  # On Atari, the protocol sets these.
        parsing.bind(
            {f"make_env.{x}": spec[x] for x in ("stack_size", "fill_behavior")}
        )
    return unknown


def _has_own_env(saved: dict[str, str]) -> bool:
    """Returns whether evaluation names an environment, which `env` must replace."""
    return _EVAL_ENV in saved or "env" in _own_bindings()


def _own_bindings() -> dict[str, Any]:
    """Returns what is bound for evaluation's `make_env` alone."""
    return gin.get_bindings(
        eval_scope.PREFIX + _MAKE_ENV, resolve_references=False, inherit_scopes=False
    )


def _drop_kwargs_not_taken(given: set[Key]) -> None:
    """The run's `make_env.kwargs` may be meant for another constructor than `env`."""
    if any(key[1:] == (_MAKE_ENV, "kwargs") for key in given):
        return
    bound = gin.get_bindings(eval_scope.PREFIX + _MAKE_ENV, resolve_references=False)
    env = values.unwrap(bound.get("env"))
    kwargs = values.unwrap(bound.get("kwargs"))
    if not (callable(env) and isinstance(kwargs, dict)):
        return
    dropped = {
        name: value
        for name, value in kwargs.items()
        if not construction.takes(env, name)
    }
    if dropped:
        _log.warning(
            "The given env does not take the run's make_env.kwargs %s, and is made "
            "without them.",
            redaction.redact("", dropped),
        )
        kept = {name: value for name, value in kwargs.items() if name not in dropped}
        scope = eval_scope.PREFIX if "kwargs" in _own_bindings() else ""
        gin.bind_parameter(f"{scope}{_MAKE_ENV}.kwargs", kept)
