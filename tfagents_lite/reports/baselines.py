"""Sets other people's results beside the user's, on the same environments."""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import (
    configs,
    dopamine,
    finals,
    games,
    labels,
    matching,
    measures,
    score_table,
    tasks,
)
from tfagents_lite.reports.scores import window_means
from tfagents_lite.reports.suites import Arena, Member, Suite

_PUBLISHED_ITERATIONS = 199  # The files lack the last of 200.


def join(
    suites: Sequence[Suite],
    reference: dopamine.Reference | None,
    others: Sequence[str],
) -> tuple[list[Suite], list[str]]:
    """Returns the suites with the results that belong beside them, and notes on those.

    Results on only some of a suite's environments get a suite of their own, on those.
    """
    ours = {a.env: None for suite in suites for a in suite.arenas}
    tables, notes = _read_tables(others, ours)
    joined = []
    for suite in suites:
        if not suite.is_drawn:
            joined.append(suite)
            continue
        outsiders = list(_shipped(suite))
        # A table does not say how it was scored, so it meets the kind that ranks.
        if suite.kind == suites[0].kind:
            outsiders += _from_tables(suite, tables)
        found = _on_shared(suite, outsiders)
        joined += (
            found if found and found[0].arenas == suite.arenas else [suite, *found]
        )
        if reference and suite.kind == "training" and not suite.is_raw:
            joined += _beside_dopamine(suite, reference)
    shown = {member.name: member for suite in joined for member in suite.members}
    if missing := [name for name in tables if name not in shown]:
        notes.append(
            f"{labels.some_of(missing)} share no environment with the runs that are "
            "compared by their returns."
        )
    return joined, notes + list(_notes(list(shown.values())))


def _on_shared(suite: Suite, outsiders: Sequence[Member]) -> list[Suite]:
    """Returns a suite for each set of arenas that an outsider shares, the largest first."""
    shared = [
        tuple(a for a in suite.arenas if a in other.scores) for other in outsiders
    ]
    found = []
    for arenas in sorted(filter(None, dict.fromkeys(shared)), key=len, reverse=True):
        met = [
            other
            for other in outsiders
            if set(arenas) <= other.scores.keys()
            if len(arenas) > 1 or not other.only_means
        ]
        members = (*suite.members, *met)
        found.append(dataclasses.replace(suite, arenas=arenas, members=members))
    return found


def _read_tables(
    paths: Sequence[str], envs: Collection[str]
) -> tuple[dict[str, tuple[str, dict[str, list[float]]]], list[str]]:
    """Returns the file and the scores of each agent, by the name that it is shown under.

    Args:
        envs: Those on which the user's runs have scores. A note names a file's others.
    """
    tables = {}
    notes = []
    for path in dict.fromkeys(Path(name).expanduser() for name in paths):
        agents, skipped = score_table.read(path)
        for agent, scores in agents.items():
            name = path.name if agent == path.stem else f"{agent} ({path.stem})"
            if name in tables:
                raise errors.UserError(
                    f"Two files of --others would both be shown as {name}. Rename one."
                )
            tables[name] = path.name, scores
        if skipped:
            notes.append(f"{skipped:,} row(s) of {path.name} have no score.")
        unmatched = set().union(*agents.values()) - set(map(score_table.key, envs))
        if unmatched:
            names = [
                v for k, v in score_table.spellings(path).items() if k in unmatched
            ]
            notes.append(
                f"The scores in {path.name} on {labels.some_of(names)} are left out, because "
                f"yours are on {labels.some_of(envs) if envs else 'no environment'}."
            )
    return tables, notes


def _from_tables(
    suite: Suite, tables: dict[str, tuple[str, dict[str, list[float]]]]
) -> Iterator[Member]:
    for name, (file, by_env) in tables.items():
        scores = {
            arena: np.array(by_env[key])
            for arena in suite.arenas
            if arena.measure in (measures.RETURN, measures.TRAINING)
            if (key := score_table.key(arena.env)) in by_env
        }
        yield Member(name, scores, source=file)


def _shipped(suite: Suite) -> Iterator[Member]:
    """Yields each set of runs in final_scores.csv that had the suite's protocol and steps."""
    for preset, rows in finals.published().items():
        steps = matching.preset_settings(preset)["Runner.steps"]
        if finals.kind_of(preset) != suite.kind or not all(
            run.finished and run.goal == steps <= run.reached for run in suite.runs
        ):
            continue
        arenas = _played_as(preset, suite)
        by_source: dict[str, dict[Arena, np.ndarray]] = collections.defaultdict(dict)
        for row in rows:
            if arena := arenas.get(row["game"]):
                by_source[row["source"]][arena] = np.array([float(row["mean"])])
        for source, means in by_source.items():
            if len(means) > 1:  # The table of final scores has those of single games.
                name = f"{preset} ({source})"
                yield Member(name, means, source=source, only_means=True)


def _beside_dopamine(suite: Suite, reference: dopamine.Reference) -> list[Suite]:
    """Scores both sides by the last iteration that the user's runs completed.

    While an agent still improves, its last 100 episodes would beat that iteration's mean.
    """
    size = dopamine.ITERATION_STEPS
    iterations, *unequal = {run.reached // size for run in suite.runs}
    if unequal or not iterations:
        return []
    last = min(iterations, _PUBLISHED_ITERATIONS)

    def rescored(member: Member) -> Member:
        means = {
            arena: np.array(
                [
                    window_means(run.episodes.step, run.episodes.score, size, last)[-1]
                    for run in member.runs[arena]
                ]
            )
            for arena in suite.arenas
        }
        return dataclasses.replace(member, scores=means)

    members = tuple(map(rescored, suite.members))
    arenas = tuple(
        arena
        for arena in suite.arenas
        if all(np.isfinite(member.scores[arena]).all() for member in members)
    )
    if len(arenas) < 2:
        return []
    suite = dataclasses.replace(
        suite, arenas=arenas, members=members, by_iteration=True
    )
    found = _on_shared(suite, list(_dopamine(suite, reference, last)))
    return [one for one in found if not one.is_raw]


def _dopamine(
    suite: Suite, reference: dopamine.Reference, iterations: int
) -> Iterator[Member]:
    """Yields the agents that the user's configurations match, or else all of them."""
    nearest = [
        matching.nearest_preset(
            member.runs_in(suite.arenas)[0].settings, dopamine.AGENTS
        )
        for member in suite.members
    ]
    matched = [preset for preset, differences in nearest if not differences]
    for preset in dict.fromkeys(matched or dopamine.AGENTS):
        found = {}
        for game, arena in _played_as(preset, suite).items():
            theirs = reference.curves(game, preset)
            if theirs is not None and theirs.shape[1] >= iterations:
                found[arena] = theirs[:, :iterations]
        scores = {arena: curve[:, -1] for arena, curve in found.items()}
        yield Member(f"{preset} (Dopamine)", scores, source="Dopamine", curve=found)


def _played_as(preset: str, suite: Suite) -> dict[str, Arena]:
    """Returns, by game, the suite's arenas whose task is the one that a preset sets."""
    settings = configs.shaping(matching.preset_settings(preset))
    found = {}
    for arena in suite.arenas:
        game = games.game_of(arena.env)
        if game and arena.measure == finals.MEASURES[suite.kind]:
            ours = suite.members[0].runs[arena][0]
            both = {
                "ours": ours,
                "theirs": dataclasses.replace(ours, settings=settings),
            }
            if len(set(tasks.of(both, arena.measure).values())) == 1:
                found[game] = arena
    return found


def _notes(members: Sequence[Member]) -> Iterator[str]:
    if names := [member.name for member in members if member.only_means]:
        yield (
            f"Only each game's mean ships for {labels.some_of(names)}. Published means give "
            "a median and a mean over the same games as yours, and no other statistic or "
            "interval."
        )
    if any(member.curve for member in members):
        yield (
            "Beside Dopamine's runs, every run's score is its mean training return over the "
            "last 250,000 steps that all have completed."
        )
    files = {m.source for m in members if m.source and not (m.only_means or m.curve)}
    for file in sorted(files):
        yield (
            f"The scores in {file} are taken as they are. A report cannot check that they "
            "had your runs' protocol and number of steps."
        )
