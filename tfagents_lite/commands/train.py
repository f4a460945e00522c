"""The `train` command."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import gymnasium as gym

from tfagents_lite import datasets, errors
from tfagents_lite.commands.log import show_messages
from tfagents_lite.commands.warm_start import warm_start
from tfagents_lite.config import operative, parsing, reopening, unused
from tfagents_lite.device import hardware
from tfagents_lite.experiment.callbacks import Callback
from tfagents_lite.experiment.folder import RunFolder
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.settings import declarations, redaction

_log = logging.getLogger(__name__)


def train(
    base_dir: str | os.PathLike[str],
    gin_files: parsing.Files = (),
    gin_bindings: parsing.Bindings = (),
    *,
    env: str | Callable[..., gym.Env] | None = None,
    dataset: datasets.Source | None = None,
    steps: int | None = None,
    seed: int | None = None,
    callbacks: Sequence[Callback] | None = None,
) -> int:
    """Trains a new run, or resumes the one in `base_dir`. Returns the step that it reached.

    Without `gin_files`, a run resumes with its saved configuration.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        callbacks: A list of `Callback` objects, or None. They run after those in
            `Runner.callbacks`.
    """
    show_messages()
    folder = RunFolder(base_dir)
    shorthands = {
        "make_env.env": env,
        "dataset": dataset,
        "Runner.steps": steps,
        "Runner.seed": seed,
    }
    with parsing.isolated(), contextlib.ExitStack() as stack:
        existed = folder.exists()
        saved = None
        if existed:
            stack.enter_context(folder.locked())
            saved = folder.saved_settings()
            # A first start may have failed before it wrote its config.
            if not gin_files and (saved or folder.config.exists()):
                gin_files = folder.config
        if not gin_files and not gin_bindings:
            raise errors.UserError(
                f"{folder.path} holds no run to resume. To start one, give a preset, as in "
                "--gin_files=dqn_cartpole (`tfagents-lite presets` lists them)."
            )
        given = parsing.parse(
            gin_files, gin_bindings, shorthands, parsing.Purpose.TRAIN
        )
        if callbacks is not None:
            parsing.add_callbacks(callbacks)
        has_callbacks = callbacks is not None or (*parsing.RUNNER, "callbacks") in given
        reopening.check_objects_given(saved or {}, has_callbacks=has_callbacks)
        runner = stack.enter_context(contextlib.closing(Runner()))
        agent = runner.build(folder.path if saved else None)
        unused.check_all_used(given)
        changes = reopening.changed_settings(saved, agent) if saved else {}
        if not saved:
            warm_start(runner, agent)
        if not existed:  # Only now, so that a mistake leaves no folder behind.
            stack.enter_context(folder.locked())
            if folder.exists():
                raise errors.UserError(
                    f"Another run has just started in {folder.path}."
                )
        step = runner.restore(folder.path, operative.values_in_use())
        if runner.is_complete():
            _check_nothing_is_ignored(changes, folder.path, step)
            _log.info(
                "%s is at step %d already. A larger --steps extends it.",
                folder.path,
                step,
            )
            if not changes:  # Which a tracker would record, though none took effect.
                runner.update_trackers()
            return step
        config = redaction.without_passwords(operative.config_text())
        folder.note_start(config, operative.in_use(), step, [*changes.values()])
        _log.info(
            "%s %s on the %s, in %s.",
            f"Resuming, from step {step}," if step else "Training",
            type(agent).__name__,
            hardware.name(),
            folder.path,
        )
        if existed and not saved:
            _log.info("Its last start saved no checkpoint, so it begins again.")
        for change in changes.values():
            _log.info("Changed %s", change)
        earlier_steps = saved["Runner.steps"] if saved else ""
        if earlier_steps.isdecimal() and runner.steps > int(earlier_steps):
            _log.info(
                "The run is extended: schedules that span it now stretch to its new end."
            )
        return runner.run()


def _check_nothing_is_ignored(changes: dict[str, str], path: Path, step: int) -> None:
    """A finished run's scores must not pass for those of settings that it never used."""
    ignored = [
        change
        for name, change in changes.items()
        if name not in ("Runner.steps", "Runner.callbacks")
        and declarations.of(name).shapes is not declarations.NOTHING
    ]
    if ignored:
        raise errors.UserError(
            f"{path} has finished, at step {step}, so these changes would do nothing:\n  "
            + "\n  ".join(ignored)
            + "\nChoose a new --base_dir, or extend the run with a larger --steps."
        )
