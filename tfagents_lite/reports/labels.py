"""Names each run's configuration. Two runs share a name only if their settings are equal."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfagents_lite.reports import configs, dopamine, finals, matching
from tfagents_lite.reports.defaults import DEFAULTS
from tfagents_lite.reports.runs import Run

# The environment decides whether the first three are used at all, and an import that only
# one of two runs has cannot give a name that both use another meaning.
_MAY_BE_ABSENT = ("AtariProtocol.", "MLP.", "NatureCNN.", configs.IMPORTS)
_EVAL = "eval/"  # As in `envs.eval_scope`, which a report does not import.


def of(runs: Sequence[Run]) -> list[str]:
    """Names each run by its published preset or its agent, and by what tells it from others."""
    labels = [_preset_or_agent(run) for run in runs]
    # A setting that only one side has follows from another, so those come last.
    counts = collections.Counter(name for run in runs for name in run.settings)
    searched = _searched(runs)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        default = DEFAULTS.get(name, "default")
        values = [_text(run.settings.get(name, default)) for run in runs]
        seen = collections.defaultdict(set)
        for label, value, run in zip(labels, values, runs):
            is_known = name in run.settings or name in DEFAULTS
            if is_known or not name.startswith(_MAY_BE_ABSENT):
                seen[label].add(value)
        labels = [
            f"{label}, {name}={value}"
            if len(seen[label]) > 1 or (run.tune, name) in searched
            else label
            for label, value, run in zip(labels, values, runs)
        ]
    # A trial may have been chosen for its luck, so it is not pooled with the fresh seeds.
    return [
        f"{label} ({run.trial})" if run.trial else label
        for label, run in zip(_with_lengths(labels, runs), runs)
    ]


def unnamed_differences(labelled: Mapping[str, Run]) -> list[str]:
    """Returns the settings that differ between runs of one agent, unknown to their labels.

    A label names only as many as it needs to tell its run from the others.
    """
    by_agent: dict[str, dict[str, Run]] = collections.defaultdict(dict)
    for label, run in labelled.items():
        by_agent[_preset_or_agent(run)][label] = run
    unnamed = set()
    for runs in by_agent.values():
        settings = [DEFAULTS | run.settings for run in runs.values()]
        for name in set.intersection(*map(set, settings)):
            differs = len({_text(each[name]) for each in settings}) > 1
            if differs and not any(f", {name}=" in label for label in runs):
                unnamed.add(name)
    return sorted(unnamed)


def evaluation_differences(runs: Sequence[Run]) -> list[str]:
    """Returns the settings in which the environments that evaluated these runs differ."""
    names = {"make_env.kwargs", "make_env.wrappers", "make_env.max_episode_steps"}
    for run in runs:
        names |= {n for n in run.settings if n.startswith("AtariProtocol.")}
        names |= {n.removeprefix(_EVAL) for n in run.settings if n.startswith(_EVAL)}

    def in_evaluation(run: Run, name: str) -> str:
        settings = DEFAULTS | {"make_env.env": run.env} | run.settings
        return _text(settings.get(_EVAL + name, settings.get(name)) or None)

    return sorted(n for n in names if len({in_evaluation(r, n) for r in runs}) > 1)


def _searched(runs: Sequence[Run]) -> set[tuple[Path, str]]:
    """Returns each tune with each setting that all its runs have, but not at one value."""
    searched = set()
    for tune in {run.tune for run in runs if run.tune}:
        own = [run.settings for run in runs if run.tune == tune]
        for name in set.intersection(*map(set, own)):
            if len({_text(settings[name]) for settings in own}) > 1:
                searched.add((tune, name))
    return searched


def _preset_or_agent(run: Run) -> str:
    preset, differences = matching.nearest_preset(run.settings, dopamine.AGENTS)
    if not differences:
        return preset
    return finals.preset_of(run) or str(run.settings.get("Runner.agent")).lstrip("@")


def _with_lengths(labels: list[str], runs: Sequence[Run]) -> list[str]:
    """Where one seed was run to several lengths, the length is what the user varied."""
    goals = collections.defaultdict(set)
    for label, run in zip(labels, runs):
        goals[label, run.env, run.seed].add(run.goal)
    varied = {label for (label, _, _), lengths in goals.items() if len(lengths) > 1}
    return [
        f"{label}, Runner.steps={run.goal}" if label in varied else label
        for label, run in zip(labels, runs)
    ]


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
