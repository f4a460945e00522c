"""Decides which configurations are compared over which environments, and on what scale."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfagents_lite.reports import (
    curves,
    finals,
    labels,
    measures,
    ranking,
    scales,
    tasks,
)
from tfagents_lite.reports.defaults import defaults
from tfagents_lite.reports.runs import EVALUATIONS, Groups, Run, final_scores
from tfagents_lite.settings import declarations


class Arena(NamedTuple):
    """Where scores can be compared: an environment, as one task, by one measure."""

    env: str
    task: tasks.Task
    measure: str


@dataclasses.dataclass(frozen=True)
class Member:
    """One of the user's configurations, or somebody else's agent.

    Attributes:
        scores: Each run's final score in each arena. Higher is better.
        runs: Those that gave the scores, if they are the user's.
        source: Whose scores they are, if they are not the user's.
        only_means: Whether an arena has only the mean of the runs.
        curve: A published curve in each arena, which the user's runs have in their logs.
    """

    name: str
    scores: Mapping[Arena, np.ndarray]
    runs: Mapping[Arena, list[Run]] = dataclasses.field(default_factory=dict)
    source: str | None = None
    only_means: bool = False
    curve: Mapping[Arena, np.ndarray] | None = None

    def runs_in(self, arenas: Sequence[Arena]) -> list[Run]:
        return [run for arena in arenas for run in self.runs.get(arena, ())]


@dataclasses.dataclass(frozen=True)
class Suite:
    """Members that all have scores in the same arenas.

    Attributes:
        kind: 'evaluation' or 'training'.
        scale: One of those in `scales`.
        ranges: The fixed range of each arena that has one.
        is_drawn: False for one that only adds a configuration's own numbers to a table.
        by_iteration: Whether a score is the mean over one of Dopamine's iterations.
    """

    kind: str
    scale: str
    arenas: tuple[Arena, ...]
    members: tuple[Member, ...]
    ranges: Mapping[str, scales.Range | None]
    is_drawn: bool = True
    by_iteration: bool = False
    name: str = ""

    @property
    def envs(self) -> list[str]:
        return [arena.env for arena in self.arenas]

    @property
    def runs(self) -> list[Run]:
        return [run for member in self.members for run in member.runs_in(self.arenas)]

    @property
    def is_raw(self) -> bool:
        """One environment needs no common scale, so its scores keep their units."""
        return len(self.arenas) == 1

    @property
    def sign(self) -> int:
        """Turns the scores, in which higher is better, back into what is shown."""
        return measures.sign(self.arenas[0].measure) if self.is_raw else 1

    def normalizers(self) -> list[scales.Range]:
        """Returns the range of each arena."""
        if self.is_raw:
            return [scales.Range(0, 1)]
        return [self.ranges[a.env] or self._observed(a) for a in self.arenas]

    def _observed(self, arena: Arena) -> scales.Range:
        runs = [run for member in self.members for run in member.runs_in([arena])]
        return scales.observed(
            (score for member in self.members for score in member.scores[arena]),
            (score for run in runs for score in _on_the_way(run, arena.measure)),
        )


def form(
    groups: Groups, given: dict[str, scales.Range]
) -> tuple[list[Suite], list[str]]:
    """Returns the suites of the user's runs, and notes on what they leave out.

    The kind that ranks the runs comes first. Trials, whose scores are partly luck, are not
    compared. Nor are unfinished runs, unless no run has finished.
    """
    runs = [run for seeds in groups.values() for run in seeds]
    any_finished = any(run.finished and not run.trial for run in runs)
    waiting = {
        label
        for (label, _), seeds in groups.items()
        if seeds[0].trial or (any_finished and not all(run.finished for run in seeds))
    }
    kinds = ["evaluation", "training"]
    if ranking.why_no_evaluation(runs):
        kinds.reverse()
    suites = []
    notes: list[str] = []
    for kind in kinds:
        for scale, (members, ranges) in _members(groups, kind, given, notes).items():
            rivals = [member for member in members if member.name not in waiting]
            met = [Suite(kind, scale, *meeting, ranges) for meeting in _meet(rivals)]
            suites += met
            for member in members if scale != scales.OBSERVED else ():
                if len(own := _in_order(member.scores)) > 1 and not any(
                    suite.arenas == own and member.name in _names(suite)
                    for suite in met
                ):
                    suites.append(Suite(kind, scale, own, (member,), ranges, False))
    unfinished = sum(not (run.finished or run.trial) for run in runs)
    if any_finished and unfinished and any(map(is_worth_showing, suites)):
        notes.append(
            f"{unfinished:,} unfinished run(s) are left out of the comparisons of "
            "aggregates, profiles and probabilities of improvement."
        )
    return suites, notes


def is_worth_showing(suite: Suite) -> bool:
    if suite.is_raw:  # With one run each, the ranking says all that there is to say.
        sizes = [len(member.scores[suite.arenas[0]]) for member in suite.members]
        return len(sizes) > 1 and max(sizes) > 1
    return len(suite.members) > 1 or suite.scale != scales.OBSERVED


def named(suites: Sequence[Suite]) -> list[Suite]:
    """Returns those that are worth showing, each with a name of its own.

    A single environment is shown only by the kind of score that ranks it.
    """
    seen: collections.Counter[str] = collections.Counter()
    shown = []
    for suite in filter(is_worth_showing, suites):
        if suite.is_raw and suite.kind != suites[0].kind:
            continue
        things = "games" if suite.scale == scales.HUMAN else "environments"
        where = suite.envs[0] if suite.is_raw else f"{len(suite.arenas)} {things}"
        name = f"{suite.kind} on {where}" + ", with Dopamine" * suite.by_iteration
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        shown.append(dataclasses.replace(suite, name=name))
    return shown


def _members(
    groups: Groups, kind: str, given: dict[str, scales.Range], notes: list[str]
) -> dict[str, tuple[list[Member], dict[str, scales.Range | None]]]:
    """Returns, for each scale, the configurations that have scores on it, and its ranges."""
    found: dict[str, dict[str, dict[Arena, list[Run]]]] = {}
    ranges: dict[str, scales.Range | None] = {}
    unscored = []
    for env, own in ranking.by_env(groups).items():
        scale, ranges[env] = scales.fixed(env, given)
        measure = finals.MEASURES[kind]
        if kind == "evaluation" and scale == scales.OBSERVED:  # Others are of returns.
            measure = ranking.evaluation_measure([r for s in own.values() for r in s])
        for label, task in tasks.of({k: v[0] for k, v in own.items()}, measure).items():
            if scored := [run for run in own[label] if final_scores([run], measure)]:
                arenas = found.setdefault(scale, {}).setdefault(label, {})
                arenas[Arena(env, task, measure)] = scored
                unscored += [
                    r.name for r in own[label] if r.finished and r not in scored
                ]
    if unscored and len(groups) > 1:
        notes.append(
            f"The statistics of {kind} leave out {labels.some_of(unscored)}, for want of a "
            "final score."
        )
    return {
        scale: ([_member(*item) for item in sorted(by_label.items())], ranges)
        for scale, by_label in sorted(found.items())
    }


def _member(label: str, runs: dict[Arena, list[Run]]) -> Member:
    scores = {a: np.array(final_scores(own, a.measure)) for a, own in runs.items()}
    return Member(label, scores, runs)


def _meet(
    members: Sequence[Member],
) -> Iterator[tuple[tuple[Arena, ...], tuple[Member, ...]]]:
    """Yields arenas and all who have them, until each member has had its turn.

    A turn starts from one member's arenas. It takes in each other member that leaves more
    than half of them shared. So one lost run drops one game, and an ablation on a few
    games does not shrink the comparison of the rest.
    """
    largest_first = sorted(members, key=lambda member: -len(member.scores))
    placed: set[str] = set()
    for first in largest_first:
        if first.name in placed:
            continue
        shared = set(first.scores)
        for other in largest_first:
            if 2 * len(shared & other.scores.keys()) > len(first.scores):
                shared &= other.scores.keys()
        met = tuple(member for member in members if shared <= member.scores.keys())
        placed |= {member.name for member in met}
        yield _in_order(shared), met


def _in_order(arenas: Mapping[Arena, np.ndarray] | set[Arena]) -> tuple[Arena, ...]:
    return tuple(sorted(arenas, key=lambda arena: arena.env))


def _names(suite: Suite) -> list[str]:
    return [member.name for member in suite.members]


def _on_the_way(run: Run, measure: str) -> Iterator[float]:
    """Yields the scores that a run had as it learned. Higher is better."""
    if (logged := run.logs[EVALUATIONS].get(measure.removeprefix("-"))) is not None:
        yield from measures.sign(measure) * logged.value
    if measure == measures.TRAINING or (
        measure == measures.RETURN and _is_one_task(run)
    ):
        for point in curves.against_steps([run], curves.window_width(run.reached)):
            yield point["return"]


def _is_one_task(run: Run) -> bool:
    """Returns whether a run's training returns are on the scale of its evaluations."""
    if any(
        name.startswith(f"{declarations.EVALUATION_SCOPE}/") for name in run.settings
    ):
        return False
    limit = (defaults() | run.settings)["Runner.eval_max_steps"]
    return isinstance(limit, int) and run.episodes.length.max(initial=0) <= limit
