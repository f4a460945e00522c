"""The `checkpoints` folder of a run. docs/reference/run-folder.md describes its format."""

import contextlib
import logging
import math
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from tfagents_lite import errors, specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.saving import weights_file
from tfagents_lite.replay.journal import Journal
from tfagents_lite.storage import archive, migrations
from tfagents_lite.storage.layout import AGENT, STATE, STEP_PATTERN, WEIGHTS, Layout

_log = logging.getLogger(__name__)

_KEPT_CHECKPOINTS = 2


class Checkpoint(NamedTuple):
    step: int
    runner_state: dict[str, Any]


def saved_steps(base_dir: Path) -> list[Path]:
    """Returns the folders of the checkpoints, newest first."""
    return list(reversed(Layout(base_dir).saved_checkpoints().values()))


def read_weights(
    base_dir: Path, checkpoint: str | int, like: specs.EnvSpec | None = None
) -> dict[str, Any]:
    """Returns the weights file that 'last', 'best', a step or a path names. It changes nothing.

    Args:
        base_dir: A run's folder, or one that `Agent.save` wrote.
        like: The spec of the agent that it is for, if that is known.
    """

    def read(path: Path) -> dict[str, Any]:
        if path.is_dir():
            saved_agent = path / AGENT
            path = saved_agent if saved_agent.exists() else path / WEIGHTS
        saved = migrations.read_weights(path, like)
        if not {"step", "spec", "parts"} <= saved.keys():
            raise errors.UserError(f"{path} is not a run's weights file.")
        return saved

    layout = Layout(base_dir)
    if checkpoint not in ("last", "best") and not str(checkpoint).isdecimal():
        for place in (Path(), layout.checkpoints):
            path = place / Path(str(checkpoint)).expanduser()
            if path.exists():
                return read(path)
    if not base_dir.exists():
        raise errors.UserError(
            f"There is no run folder {base_dir} to take weights from."
        )
    if checkpoint == "best":
        if not layout.best.exists():
            raise errors.UserError(
                f"{base_dir} has no best weights: {layout.best} is missing. A run writes it "
                "at its first evaluation that has a number for Runner.best_by."
            )
        return read(layout.best)
    recent = {step: path / WEIGHTS for step, path in layout.saved_checkpoints().items()}
    by_step = layout.all_kept_weights() | recent
    if not by_step and (base_dir / AGENT).exists():
        saved = read(base_dir)
        if str(checkpoint) in ("last", str(saved["step"])):
            return saved
        by_step = {saved["step"]: base_dir}
    if not by_step:
        raise errors.UserError(f"{base_dir} has no checkpoint yet.")
    if checkpoint == "last" and recent:
        oldest, *newer = recent.values()
        for path in reversed(newer):
            try:
                return read(path)
            except archive.DamagedError as error:
                _log.warning("%s Using the checkpoint before it.", error)
        return read(oldest)
    if not (str(checkpoint).isdecimal() and int(checkpoint) in by_step):
        raise errors.UserError(
            f"{base_dir} has no checkpoint '{checkpoint}'. Give last, best, a path, or one of the "
            f"steps {sorted(by_step)}."
        )
    return read(by_step[int(checkpoint)])


class Checkpointer:
    """Saves and restores a prepared agent, together with the runner's own state.

    Call `restore`, which writes nothing, and then `start`.
    """

    def __init__(self, base_dir: Path, agent: Agent, save_replay: bool) -> None:
        self._layout = Layout(base_dir)
        self._agent = agent
        self._journal = None
        if save_replay and agent.replay is not None:
            storage = agent.replay.storage
            self._journal = Journal(self._layout.replay, storage, STEP_PATTERN)
        self._replay_saved_at: int | None = None
        self._damaged: list[Path] = []

    def restore(self, max_step: float = math.inf) -> Checkpoint | None:
        """Loads the newest whole checkpoint into the agent, and returns it.

        One beyond `max_step` is only returned: the agent's replay may be too small for it.
        """
        problems = []
        for folder in saved_steps(self._layout.root):
            try:
                checkpoint = self._load(folder, max_step)
            except archive.DamagedError as error:
                problems.append(str(error))
                self._damaged.append(folder)
                continue
            for problem in problems:
                _log.warning("%s Falling back to %s.", problem, folder.name)
            return checkpoint
        if problems:
            raise errors.UserError(
                "No checkpoint is whole, and none was changed.\n"
                + "\n".join(dict.fromkeys(problems))
                + _way_on(self._damaged)
            )
        return None

    def start(self) -> None:
        """Sets damaged checkpoints aside, and drops best weights that no checkpoint backs."""
        layout = self._layout
        with layout.writing():
            layout.checkpoints.mkdir(exist_ok=True)
            for folder in self._damaged:
                folder.replace(layout.new_damaged_checkpoint(folder))
            if not layout.saved_checkpoints():
                # They are from an earlier start, which ended before its first checkpoint.
                layout.best.unlink(missing_ok=True)

    def save(self, runner_state: dict[str, Any]) -> None:
        """Writes a checkpoint. Nothing older is touched until it is whole.

        A second one at the same step replaces the first, and shares its replay.
        """
        agent = self._agent
        folder = self._layout.checkpoint(agent.steps)
        is_repeat = agent.steps == self._replay_saved_at
        partial = self._layout.partial_checkpoint
        state = {"agent": agent.state(), "runner": runner_state, "replay": None}
        with self._layout.writing():
            if partial.exists():
                shutil.rmtree(partial)
            try:
                partial.mkdir(parents=True)
                save_weights(partial / WEIGHTS, agent)
                if self._journal and agent.replay is not None:
                    chunks = self._journal.chunks
                    if not is_repeat:
                        chunks = self._journal.write(folder.name)
                    state["replay"] = {**agent.replay.state(), "chunks": chunks}
                archive.save(partial / STATE, state)
                _move_checkpoint(partial, folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            for old in saved_steps(self._layout.root)[_KEPT_CHECKPOINTS:]:
                _delete_checkpoint(old)
            if self._journal and not is_repeat:
                self._journal.commit(chunks)
        self._replay_saved_at = agent.steps

    def keep_weights(self) -> None:
        with self._layout.writing():
            self._layout.kept.mkdir(exist_ok=True)
            save_weights(self._layout.kept_weights(self._agent.steps), self._agent)

    def _load(self, folder: Path, max_step: float) -> Checkpoint:
        agent = self._agent
        saved = migrations.read_weights(folder / WEIGHTS, agent.spec)
        layer_variables = len(agent._training_variables().layers)
        state = migrations.read_state(
            folder / STATE, vars(agent._settings), layer_variables
        )
        checkpoint = Checkpoint(saved["step"], state["runner"])
        if checkpoint.step > max_step:
            return checkpoint
        has_replay = self._journal and state["replay"]
        weights_file.load(agent, saved, folder, weights_file.Route.SAME_AGENT)
        if self._journal and has_replay:
            self._journal.read(state["replay"]["chunks"])
        agent.restore(state["agent"])
        if agent.replay is not None and has_replay:
            agent.replay.restore(state["replay"])
        elif agent.replay is not None:
            _log.warning(
                "Runner.save_replay is or was off: the replay starts empty, and learning "
                "waits until it has been refilled to min_replay_history."
            )
            agent.forget_replay()
        if has_replay:
            self._replay_saved_at = checkpoint.step
        return checkpoint


def save_weights(path: Path, agent: Agent, **more: Any) -> None:
    archive.save(path, weights_file.contents(agent) | more)


def _way_on(folders: list[Path]) -> str:
    """Returns a line of advice on damaged checkpoints, if any part of them is still of use."""
    with_weights = [folder for folder in folders if _is_whole(folder / WEIGHTS)]
    if any(_is_whole(folder / STATE) for folder in with_weights):
        return "\nRunner.save_replay = False resumes without the replay."
    if with_weights:
        return "\nThe weights are whole, so Runner.warm_start can start a new run from them."
    return ""


def _is_whole(path: Path) -> bool:
    try:
        archive.load(path)
    except archive.DamagedError:
        return False
    return True


def _move_checkpoint(source: Path, target: Path) -> None:
    # If it exists, it is this step's earlier save, or holds only the user's files.
    if target.exists():
        for name in (WEIGHTS, STATE):
            archive.rename_durably(source / name, target / name)
    else:
        archive.rename_durably(source, target)


def _delete_checkpoint(folder: Path) -> None:
    """Deletes its files, and the folder too unless the user has put something there."""
    for name in (STATE, WEIGHTS):
        (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
