"""Keeps the weights whose evaluation was the best, by the column `Runner.best_by`."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfagents_lite import archive, errors
from tfagents_lite.agents.base import Agent
from tfagents_lite.envs import eval_scope
from tfagents_lite.experiment import checkpoints, evaluation
from tfagents_lite.experiment.layout import Layout

_log = logging.getLogger(__name__)

Row = Mapping[str, Any]


def check_column(best_by: str | None, info_keys: Sequence[str], agent: Agent) -> None:
    """Refuses a `best_by` that `evaluations.csv` will not have."""
    if best_by is None:
        return
    column = best_by.removeprefix("-")
    known = ["step", *evaluation.columns(info_keys)]
    if column not in known:
        known += agent.validate()  # Only its result shows the agent's own columns.
    if column in known:
        return
    hint = errors.suggestion(column, known)
    spellings = {name.replace(".", "/") for name in known}
    if column.startswith("info/") and column.replace(".", "/") not in spellings:
        hint = f" Add '{column.removeprefix('info/')}' to Runner.info_keys."
    raise errors.UserError(
        f"Runner.best_by is '{best_by}', but evaluations.csv has no such column.{hint} "
        f"Its columns are {', '.join(known)}."
    )


class _Holder(NamedTuple):
    """What the file of the best weights says of them."""

    step: int
    score: float
    by: str | None  # None in a file from before `best_by`.
    environment: dict[str, Any]


class BestWeights:
    """Writes `best.npz`. Make it once the checkpointer has started.

    Args:
        settings: The run's, as plain data.
    """

    def __init__(
        self,
        layout: Layout,
        agent: Agent,
        best_by: str | None,
        settings: Mapping[str, Any],
    ) -> None:
        self._layout = layout
        self._agent = agent
        self._best_by = best_by
        self._environment = {
            name: value
            for name, value in settings.items()
            if name.startswith(eval_scope.PREFIX)
            and not name.endswith((".num_workers", ".ray_address"))
        }
        self._holder = self._read()
        self._has_warned = False

    def offer(self, rows: Sequence[Row]) -> None:
        """Saves the agent's weights if theirs, the last of the evaluations, is the best."""
        row = rows[-1]
        default = "-validation_loss" if row.get("validation_loss") else "mean_return"
        by = self._best_by or default
        score = _score(row, by)
        if math.isnan(score):
            self._warn_of_no_score(by)
            return
        if holder := self._holder:
            same_environment = holder.environment == self._environment
            same_terms = same_environment and (holder.by or default) == by
            to_beat = holder.score if same_terms else math.nan
            if same_environment and not same_terms:
                its_rows = [x for x in rows if int(x["step"]) == holder.step]
                to_beat = _score(its_rows[-1], by) if its_rows else math.nan
            if score <= to_beat:  # Never, if there is no score to beat.
                return
            if not same_terms:
                self._keep(holder.step)
        terms: dict[str, Any] = {"by": by, "environment": self._environment}
        with self._layout.writing():
            checkpoints.save_weights(
                self._layout.best, self._agent, score=score, **terms
            )
        self._holder = _Holder(self._agent.steps, score, **terms)

    def _read(self) -> _Holder | None:
        if not self._layout.best.exists():
            return None
        try:
            saved = archive.load(self._layout.best)
        except archive.DamagedError as error:
            _log.warning("%s The next evaluation replaces it.", error)
            return None
        return _Holder(
            saved["step"],
            saved.get("score", -math.inf),
            saved.get("by"),
            saved.get("environment", {}),
        )

    def _keep(self, step: int) -> None:
        """Copies weights that were the best by another measure, before they are replaced."""
        layout = self._layout
        if not layout.best.exists():
            return
        with layout.writing():
            layout.kept.mkdir(exist_ok=True)
            if not layout.kept_weights(step).exists():
                content = layout.best.read_bytes()
                archive.write_atomically(layout.kept_weights(step), content)
        _log.info(
            "Runner.best_by or evaluation's environment has changed. The weights that were "
            "the best until now are kept, as --checkpoint=%d.",
            step,
        )

    def _warn_of_no_score(self, by: str) -> None:
        if not self._has_warned:
            _log.warning(
                "The evaluation at step %d has no number for %s, which picks the best "
                "weights. Such an evaluation is passed over.",
                self._agent.steps,
                by.removeprefix("-"),
            )
        self._has_warned = True


def _score(row: Row, by: str) -> float:
    """Returns a number for which higher is better, or NaN if the row has none."""
    try:
        value = float(row[by.removeprefix("-")])
    except (KeyError, ValueError):
        return math.nan
    return -value if by.startswith("-") else value
