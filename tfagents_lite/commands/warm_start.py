"""Gives a new run its warm start: another run's weights, or else its way of acting."""

import logging
from pathlib import Path
from typing import Any

from tfagents_lite import errors, specs
from tfagents_lite.agents import Mode, imitation
from tfagents_lite.agents.acting.along_logs import act_along
from tfagents_lite.commands.trained import open_run
from tfagents_lite.experiment import checkpoints
from tfagents_lite.experiment.runner import Runner

_log = logging.getLogger(__name__)


def warm_start(runner: Runner, agent: Any, updates: int | None = None) -> None:
    """Does nothing unless `Runner.warm_start` is set.

    Args:
        updates: Of any imitation, in place of `Runner.warm_start_updates`.
    """
    try:
        return runner.load_warm_start()
    except errors.UserError as error:
        if runner.warm_start_parts or not imitation.can_imitate(agent):
            raise
        source = Path(runner.warm_start or "").expanduser()
        saved = checkpoints.read_weights(
            source, runner.warm_start_checkpoint, agent.spec
        )
        if specs.EnvSpec.from_json(saved["spec"]).difference(agent.spec):
            raise
        if not agent.experience.logs:
            raise errors.UserError(
                f"{errors.message(error)}\nWith --dataset, this agent would first learn to "
                "imitate that policy on the logged observations."
            ) from None
    updates = updates or runner.warm_start_updates
    _log.info(
        "The networks in %s are not this agent's, so it starts by imitating that policy "
        "on the dataset, for %s updates.",
        source,
        f"{updates:,}",
    )
    with open_run(source, runner.warm_start_checkpoint, (), needs_env=False) as teacher:
        data = agent.experience.logs.data
        choices = act_along(teacher.agent, data, Mode.DETERMINISTIC, runner.seed)
    imitation.imitate(agent, choices.action, updates)
