"""Tries a run's environment, networks, updates and device, in that order."""

import contextlib
import logging
from collections.abc import Callable, Iterable

import gymnasium as gym

from tfagents_lite import datasets
from tfagents_lite.commands import resources
from tfagents_lite.commands.check import (
    advice,
    agreement,
    logs,
    networks,
    probing,
    timing,
)
from tfagents_lite.commands.check.calls import Calls
from tfagents_lite.commands.check.findings import Findings
from tfagents_lite.commands.log import show_messages
from tfagents_lite.commands.warm_start import warm_start
from tfagents_lite.config import parsing, unused
from tfagents_lite.datasets.summary import Summary
from tfagents_lite.device import hardware
from tfagents_lite.experiment import seeding
from tfagents_lite.experiment.runner import Runner

_log = logging.getLogger(__name__)


def check(
    gin_files: parsing.Files = (),
    gin_bindings: parsing.Bindings = (),
    *,
    env: str | Callable[..., gym.Env] | None = None,
    dataset: datasets.Source | None = None,
    steps: int | None = None,
    seed: int | None = None,
) -> Findings:
    """Tries the run that `train` would start, writes nothing, and returns the `Findings`.

    A fault raises `UserError`. Warnings are logged as they are found, and are returned
    too. See docs/how-to/speed.md#check-a-run.

    `help(tfagents_lite)` describes the arguments that the functions share.
    """
    show_messages()
    shorthands = {
        "make_env.env": env,
        "dataset": dataset,
        "Runner.steps": steps,
        "Runner.seed": seed,
    }
    warnings: list[str] = []

    def warn(messages: Iterable[str]) -> None:
        for message in messages:
            _log.warning("%s", message)
            warnings.append(message)

    with parsing.isolated():
        given = parsing.parse(gin_files, gin_bindings, shorthands)
        with contextlib.closing(Runner()) as runner:
            # Before the run's own copies are made: some simulators allow only one.
            with seeding.seeded(runner.seed):
                probe = probing.probe(runner)
            agent = runner.build()
            unused.check_all_used(given)
            warm_start(runner, agent, updates=1)
            warn(advice.about_run(runner, agent, probe))
            summary = None
            if (data := logs.with_rewards(agent)) is not None:
                summary = Summary.of(data)
                warn(logs.advice(agent, data))
            calls = Calls()
            with calls.watched():
                estimate = timing.estimate(runner, agent, probe, calls)
            warn(advice.about_estimate(estimate))
            memory, disk = resources.estimate(runner, agent)
            return Findings(
                agent=type(agent).__name__,
                observation_space=agent.spec.observation_space,
                action_space=agent.spec.action_space,
                labels=agent.spec.labels,
                dataset=summary,
                random_play=probe.summary if probe else None,
                resume=advice.resume(agent, probe),
                networks=networks.describe(agent),
                device=hardware.name(),
                unrepeatable=bool(estimate.unrepeatable)
                or (hardware.has_gpu() and (runner.debug or not runner.repeatable)),
                agreement=agreement.compare(
                    agent, runner.envs and runner.envs.observation, calls.arguments
                ),
                memory_bytes=memory,
                disk_bytes=disk,
                steps=runner.steps,
                time=estimate,
                could_overlap=agent._can_overlap
                and not runner.overlap
                and min(estimate.host_share, estimate.device_share) > 0.25,
                warnings=warnings,
            )
