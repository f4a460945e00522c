"""Compares finished runs with the published final scores in `final_scores.csv`.

Those are summary figures of others' runs. docs/how-to/reports.md credits them.
"""

import csv
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite.reports import games, matching, measures, scores
from tfagents_lite.reports.runs import METRICS, Run, final_scores

MEASURES = {"training": measures.TRAINING, "evaluation": measures.RETURN}
"""The two kinds of final score, by the words that the tables use."""


@functools.cache
def published() -> dict[str, list[dict[str, str]]]:
    """Returns each preset's rows. A game has one for each published set of runs."""
    by_preset: dict[str, list[dict[str, str]]] = {}
    with Path(__file__).with_name("final_scores.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_preset.setdefault(row["preset"], []).append(row)
    return by_preset


def preset_of(run: Run) -> str | None:
    """Returns the preset with published final scores that a run has the settings of."""
    for preset in published():
        evaluation = kind_of(preset) == "evaluation"
        if not matching.nearest_preset(run.settings, [preset], evaluation)[1]:
            return preset
    return None


def compare(label: str, seeds: Sequence[Run]) -> tuple[list[dict[str, Any]], list[str]]:
    """Judges the finished seeds' mean, if they have the settings of a published preset.

    Returns:
        A verdict for each published set of runs, and a note if any seed is in none.
    """
    if not (preset := preset_of(seeds[0])):
        return [], []
    env = seeds[0].env
    sets = [row for row in published()[preset] if row["game"] == games.game_of(env)]
    if not sets:
        note = f"No published final score of {preset} on {env} ships with the library."
        return [], [note]
    kind = kind_of(preset)
    steps = matching.preset_settings(preset)["Runner.steps"]
    whole = [
        run
        for run in seeds
        if run.finished and run.goal == steps <= run.reached
        if final_scores([run], MEASURES[kind])
    ]
    note = f"A verdict on {label} on {env} needs a finished run of {steps:,} steps"
    if kind == "evaluation":
        note += ", and an evaluation at its end"
    if not whole:
        return [], [f"{note}."]
    note += f", so it counts only {len(whole)} of the {len(seeds)} runs."
    rows = [_verdict(whole, kind, theirs) for theirs in sets]
    return rows, [note] if len(whole) < len(seeds) else []


def _verdict(seeds: Sequence[Run], kind: str, theirs: dict[str, str]) -> dict[str, Any]:
    score = float(np.mean(final_scores(seeds, MEASURES[kind])))
    mean, deviation = float(theirs["mean"]), float(theirs["deviation"])
    tolerance = max(2 * deviation, 0.15 * abs(mean))
    return {
        "measure": kind,
        "runs": len(seeds),
        "hours": _hours(seeds),
        "score": score,
        "published": mean,
        "published_deviation": deviation,
        "published_runs": int(theirs["runs"]),
        "source": theirs["source"],
        "tolerance": tolerance,
        "verdict": scores.verdict(score - mean, tolerance),
    }


def kind_of(preset: str) -> str:
    return "evaluation" if preset.endswith("100k") else "training"


def _hours(seeds: Sequence[Run]) -> float | None:
    """Returns the mean time that they trained for."""
    ends = []
    for run in seeds:
        timed = run.episodes.seconds[np.isfinite(run.episodes.seconds)]
        times = [timed.max()] if len(timed) else []
        if "seconds" in run.logs[METRICS]:
            times.extend(run.logs[METRICS]["seconds"].value)
        ends += [max(times)] if times else []
    return float(np.mean(ends)) / 3600 if ends else None
