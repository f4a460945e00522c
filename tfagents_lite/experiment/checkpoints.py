"""The `checkpoints` folder of a run. docs/checkpoints.md describes its format."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import archive, errors, specs
from tfagents_lite.agents.base import Agent
from tfagents_lite.networks import weights
from tfagents_lite.replay.journal import Journal

_log = logging.getLogger(__name__)


def saved_steps(base_dir: Path) -> list[Path]:
    """Returns the folders of the whole checkpoints, newest first."""
    return sorted((base_dir / "checkpoints").glob("step-*"), reverse=True)


def read_weights(base_dir: Path, checkpoint: str | int) -> dict[str, Any]:
    """Returns the weights file that 'last', 'best' or a step names. It changes nothing."""
    root, folders = base_dir / "checkpoints", saved_steps(base_dir)
    by_step = {int(p.stem[5:]): p for p in root.glob("weights/step-*.npz")}
    by_step |= {int(p.name[5:]): p / "weights.npz" for p in folders}
    if not by_step and checkpoint != "best":
        raise errors.UserError(f"{base_dir} has no checkpoint yet.")
    if checkpoint == "best":
        if not (root / "best.npz").exists():
            raise errors.UserError(
                f"{base_dir} has no best weights: it was never evaluated."
            )
        return archive.load(root / "best.npz")
    if checkpoint == "last" and folders:
        for folder in folders[:-1]:
            try:
                return archive.load(folder / "weights.npz")
            except archive.DamagedError as error:
                _log.warning("%s Using the checkpoint before it.", error)
        return archive.load(folders[-1] / "weights.npz")
    if not (str(checkpoint).isdecimal() and int(checkpoint) in by_step):
        raise errors.UserError(
            f"{base_dir} has no checkpoint '{checkpoint}'. Give last, best, or one of the "
            f"steps {sorted(by_step)}."
        )
    return archive.load(by_step[int(checkpoint)])


class Checkpointer:
    """Saves and restores a prepared agent, together with the runner's own state."""

    def __init__(self, base_dir: Path, agent: Agent, save_replay: bool) -> None:
        self._base_dir, self._agent = base_dir, agent
        self._root = base_dir / "checkpoints"
        self._root.mkdir(exist_ok=True)
        self._journal = None
        if save_replay and agent.replay is not None:
            self._journal = Journal(self._root / "replay", agent.replay.storage)
        self._best = -np.inf
        if (self._root / "best.npz").exists():
            try:
                self._best = archive.load(self._root / "best.npz")["score"]
            except archive.DamagedError as error:
                _log.warning("%s The next evaluation replaces it.", error)

    def save(self, runner_state: dict[str, Any]) -> None:
        """Writes a checkpoint. Nothing older is touched until it is whole."""
        agent, name = self._agent, _name(self._agent.steps)
        state = {"agent": agent.state(), "runner": runner_state, "replay": None}
        partial = self._root / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            self._save_weights(partial / "weights.npz")
            if self._journal and agent.replay is not None:
                chunks = self._journal.write(name)
                state["replay"] = {**agent.replay.state(), "chunks": chunks}
            archive.save(partial / "state.npz", state)
            archive.rename_durably(partial, self._root / name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        for old in saved_steps(self._base_dir)[2:]:
            shutil.rmtree(old.replace(partial))  # Renamed first, so never half there.
        if self._journal:
            self._journal.commit(chunks)

    def keep_weights(self) -> None:
        (self._root / "weights").mkdir(exist_ok=True)
        self._save_weights(self._root / "weights" / f"{_name(self._agent.steps)}.npz")

    def offer_best(self, score: float) -> None:
        if score > self._best:
            self._save_weights(self._root / "best.npz", score=score)
            self._best = score

    def restore(self) -> dict[str, Any] | None:
        """Loads the newest whole checkpoint, and returns the runner's state from it."""
        folders, problems = saved_steps(self._base_dir), []
        for folder in folders:
            try:
                state = self._load(folder)
            except archive.DamagedError as error:
                problems.append(str(error))
                continue
            for damaged, problem in zip(folders, problems):
                _log.warning("%s Falling back to %s.", problem, folder.name)
                aside = damaged.with_name(f"damaged-{damaged.name}")
                shutil.rmtree(aside, ignore_errors=True)
                damaged.replace(aside)
            return state
        if problems:
            raise errors.UserError(
                "No checkpoint is whole, and none was changed.\n"
                + "\n".join(dict.fromkeys(problems))
                + "\nIf only the replay is damaged, Runner.save_replay = False resumes without it."
            )
        # What is here was left by a start that saved no checkpoint.
        (self._root / "best.npz").unlink(missing_ok=True)
        self._best = -np.inf
        return None

    def _load(self, folder: Path) -> dict[str, Any]:
        agent = self._agent
        saved, state = (
            archive.load(folder / "weights.npz"),
            archive.load(folder / "state.npz"),
        )
        check_spaces(saved, agent.spec, str(folder))
        has_replay = self._journal and state["replay"]
        if self._journal and has_replay:
            self._journal.read(state["replay"]["chunks"])
        weights.restore(agent.parts, saved["parts"])
        agent.restore(state["agent"])
        if agent.replay is not None and has_replay:
            agent.replay.restore(state["replay"])
        elif agent.replay is not None:
            _log.warning(
                "Runner.save_replay is or was off: the replay starts empty, and learning "
                "waits until it has been refilled to min_replay_history."
            )
            agent.forget_replay()
        return state["runner"]

    def _save_weights(self, path: Path, **more: Any) -> None:
        agent = self._agent
        parts = weights.export(agent.parts)
        for weight in (weight for part in parts.values() for weight in part):
            if not np.isfinite(weight["value"]).all():
                raise errors.UserError(
                    f"The weights of '{weight['path']}' are not finite at step {agent.steps}, "
                    "and were not saved. Try a lower learning_rate."
                )
        spec = agent.spec.to_json()
        archive.save(path, {"step": agent.steps, "spec": spec, "parts": parts, **more})


def check_spaces(saved: dict[str, Any], spec: specs.EnvSpec, source: str) -> None:
    """Refuses a weights file that was trained on other spaces."""
    if difference := specs.EnvSpec.from_json(saved["spec"]).difference(spec):
        raise errors.UserError(
            f"The weights in {source} do not fit this environment: {difference}"
        )


def _name(step: int) -> str:
    return f"step-{step:012d}"
