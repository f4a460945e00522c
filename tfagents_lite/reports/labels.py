"""Names each run's configuration. Two runs share a name only if their settings are equal."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tfagents_lite import presets
from tfagents_lite.reports import configs, dopamine, finals, matching
from tfagents_lite.reports.defaults import defaults
from tfagents_lite.reports.runs import Run
from tfagents_lite.settings import redaction

# Like the environment, the data are for the user to give, and are no part of a preset.
_DATA = re.compile(r".*\.dataset|(.*/)?Columns\..*")


def label_runs(runs: Sequence[Run]) -> list[str]:
    """Names each run by its preset or its agent, and by what tells it from others."""
    labels = _first_names(runs)
    counts = collections.Counter(name for run in runs for name in run.settings)
    searched = {
        tune: _differing([run.settings for run in runs if run.tune == tune])
        for tune in {run.tune for run in runs if run.tune}
    }
    # A setting that only one side has follows from another, so those come late. Columns come
    # after the dataset: a run that was given `Columns.read(...)` records only their defaults.
    order = sorted(counts, key=lambda n: (n.startswith("Columns."), -counts[n], n))
    for name in order:
        default = defaults().get(name, "default")
        values = _without_secrets(
            name, [run.settings.get(name, default) for run in runs]
        )
        seen = collections.defaultdict(set)
        for label, value, run in zip(labels, values, runs):
            # An import that only one run has cannot give a name of both another meaning.
            if name in run.settings or name != configs.IMPORTS:
                seen[label].add(value)
        labels = [
            f"{label}, {name}={value}"
            if len(seen[label]) > 1 or (run.tune and name in searched[run.tune])
            else label
            for label, value, run in zip(labels, values, runs)
        ]
    # A trial may have been chosen for its luck, so it is not pooled with the fresh seeds.
    labels = [
        f"{label} ({run.trial})" if run.trial else label
        for label, run in zip(_with_lengths(labels, runs), runs)
    ]
    finished = {label for label, run in zip(labels, runs) if run.finished}
    return [
        f"{label} (unfinished)" if label in finished and not run.finished else label
        for label, run in zip(labels, runs)
    ]


def unnamed_differences(labelled: Mapping[str, Run]) -> list[str]:
    """Returns the settings that differ between runs of one agent, unknown to their labels.

    A label names only as many as it needs to tell its run from the others.
    """
    by_agent: dict[str, dict[str, Run]] = collections.defaultdict(dict)
    for label, name in zip(labelled, _first_names(list(labelled.values()))):
        by_agent[name][label] = labelled[label]
    unnamed = set()
    for runs in by_agent.values():
        for name in _differing([defaults() | run.settings for run in runs.values()]):
            if not any(f", {name}=" in label for label in runs):
                unnamed.add(name)
    return sorted(unnamed)


def departures(label: str, run: Run) -> list[str]:
    """Returns where a run departs from the shipped preset that names it, unknown to its label."""
    if run.preset not in presets.summaries():
        return []
    _, differences = matching.nearest_preset(run.settings, [run.preset], True)
    return sorted(
        name
        for name in differences
        if f", {name}=" not in label and not _DATA.fullmatch(name)
    )


def some_of(names: Collection[str]) -> str:
    """Lists a few names for a note, and counts the rest. A label may hold commas."""
    shown = list(names)[: 3 if len(names) > 4 else 4]
    shown += [f"{len(names) - 3:,} more"] * (len(names) > 4)
    separator = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [separator.join(shown[:-1]), shown[-1]]))


def _without_secrets(name: str, values: Sequence[Any]) -> list[str]:
    """Spells a setting's values without their secrets, and numbers those that hide a difference."""
    whole = [text(value) for value in values]
    shown = {
        key: text(redaction.redact(name, x))
        for key, x in dict(zip(whole, values)).items()
    }
    spellings = [(shown[key], key) for key in whole]
    hidden = collections.defaultdict(list)
    for key, spelling in shown.items():
        hidden[spelling].append(key)
    return [
        f"{spelling} #{hidden[spelling].index(key) + 1}"
        if hidden[spelling][1:]
        else spelling
        for spelling, key in spellings
    ]


def _differing(settings: Sequence[configs.Settings]) -> set[str]:
    """Returns the names that all of `settings` have, but not at one value."""
    shared = set.intersection(*map(set, settings))
    return {name for name in shared if len({text(s[name]) for s in settings}) > 1}


def _first_names(runs: Sequence[Run]) -> list[str]:
    """A run from outside a sweep of presets takes the name of one with the same settings."""
    keys = [repr(sorted(run.settings.items())) for run in runs]
    names = {key: run.preset for key, run in zip(keys, runs) if run.preset}
    for key, run in zip(keys, runs):
        if key not in names:
            names[key] = _preset_or_agent(run)
    return [run.preset or names[key] for key, run in zip(keys, runs)]


def _preset_or_agent(run: Run) -> str:
    preset, differences = matching.nearest_preset(run.settings, dopamine.AGENTS)
    if not differences:
        return preset
    return finals.preset_of(run) or str(run.settings.get("Runner.agent")).lstrip("@")


def _with_lengths(labels: list[str], runs: Sequence[Run]) -> list[str]:
    """Adds the length where a configuration has several on one environment."""
    goals = collections.defaultdict(set)
    for label, run in zip(labels, runs):
        goals[label, run.env].add(run.goal)
    varied = {label for (label, _), lengths in goals.items() if len(lengths) > 1}
    return [
        f"{label}, Runner.steps={run.goal}" if label in varied else label
        for label, run in zip(labels, runs)
    ]


def text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def printable(name: str) -> str:
    """Spells out control characters, which would act on a terminal and break an SVG file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)
