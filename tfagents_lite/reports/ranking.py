"""Ranks the configurations on each environment, and over all of them."""

import collections
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfagents_lite.reports.runs import EVALUATIONS, Run

_Row = dict[str, Any]
_Score = Callable[[Run], float | None]

_TRAINING = "training return"


def rows(groups: Mapping[tuple[str, str], list[Run]], training: _Score) -> list[_Row]:
    """Returns the best first, for each environment that has two configurations or more.

    Args:
        groups: The seeds of each configuration and environment.
        training: Returns a run's final training return, for runs that are not evaluated.
    """
    by_env: dict[str, dict[str, list[Run]]] = collections.defaultdict(dict)
    for (label, env), seeds in groups.items():
        by_env[env][label] = seeds
    rankings = [_on_one(env, by_env[env], training) for env in sorted(by_env)]
    rankings = [ranking for ranking in rankings if len(ranking) > 1]
    return [row for ranking in [*rankings, _overall(rankings)] for row in ranking]


def _on_one(env: str, groups: Mapping[str, list[Run]], training: _Score) -> list[_Row]:
    measure = _measure([run for seeds in groups.values() for run in seeds])
    sign = -1 if measure.startswith("-") else 1

    def latest(run: Run) -> float | None:
        if measure == _TRAINING:
            return training(run)
        series = run.logs[EVALUATIONS].get(measure.removeprefix("-"))
        return float(series.values[-1]) if series else None

    entries = []
    for label, seeds in groups.items():
        if finals := [score for run in seeds if (score := latest(run)) is not None]:
            row = _row(label, env, measure, finals)
            row["unfinished"] = sum(not run.finished for run in seeds)
            is_trial = any(run.trial for run in seeds)
            entries.append(
                ((row["unfinished"] > 0, is_trial, -sign * row["score"]), row)
            )
    return _numbered(entries)


def _measure(runs: Sequence[Run]) -> str:
    """Returns what picks the runs' best weights, if they agree on that, or else a return."""
    evaluated = [run for run in runs if run.logs[EVALUATIONS]]
    if not evaluated or any(run.finished and not run.logs[EVALUATIONS] for run in runs):
        return _TRAINING
    measures = set()
    for run in evaluated:
        validates = "validation_loss" in run.logs[EVALUATIONS]
        measures.add(
            run.best_by or ("-validation_loss" if validates else "mean_return")
        )
    return measures.pop() if len(measures) == 1 else "mean_return"


def _overall(rankings: list[list[_Row]]) -> list[_Row]:
    """Ranks by mean rank the configurations that are in every one of `rankings`."""
    by_label = collections.defaultdict(list)
    for ranking in rankings:
        for row in ranking:
            by_label[row["configuration"]].append(row)
    entries = []
    for label, own in by_label.items():
        if len(own) == len(rankings) > 1:
            row = _row(label, "(all)", "mean rank", [float(r["rank"]) for r in own])
            row |= {key: sum(r[key] for r in own) for key in ("runs", "unfinished")}
            entries.append(((row["score"],), row))
    return _numbered(entries) if len(entries) > 1 else []


def _row(label: str, env: str, measure: str, values: list[float]) -> _Row:
    return {
        "configuration": label,
        "env": env,
        "measure": measure,
        "score": statistics.fmean(values),
        "low": min(values),
        "high": max(values),
        "runs": len(values),
    }


def _numbered(entries: Sequence[tuple[tuple, _Row]]) -> list[_Row]:
    """Sorts rows by the keys beside them. Equal keys share a rank."""
    ordered = sorted(entries, key=lambda entry: entry[0])
    ranks: dict[tuple, int] = {}
    return [
        {"rank": ranks.setdefault(key, place), **row}
        for place, (key, row) in enumerate(ordered, 1)
    ]
