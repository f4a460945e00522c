"""Ranks the configurations on each environment, and over all of them."""

import collections
import itertools
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfagents_lite.reports import labels, measures, noise, scores, tasks
from tfagents_lite.reports.runs import Groups, Run, final_scores

ALL = "(all)"

_Row = dict[str, Any]


class _Entry(NamedTuple):
    """A configuration in a ranking.

    Attributes:
        key: Sorts the entries. All but its last item are the standing, and only entries
            of one standing are ordered by their scores.
        seeds: For each environment, a score for each different seed. Higher is better.
    """

    key: tuple
    row: _Row
    seeds: list[list[float]]


def rank(groups: Groups) -> tuple[list[_Row], list[str]]:
    """Ranks the configurations that were scored on the same task, if there are two or more.

    Returns:
        The rows, best first, and notes on how they were ranked.
    """
    rankings = []
    notes = []
    fallbacks: dict[str | None, list[str]] = collections.defaultdict(list)
    for env, own in by_env(groups).items():
        runs = [run for seeds in own.values() for run in seeds]
        reason = why_no_evaluation(runs)
        measure = measures.TRAINING if reason else evaluation_measure(runs)
        by_task: dict[tasks.Task, dict[str, list[Run]]] = collections.defaultdict(dict)
        for label, task in tasks.of({k: v[0] for k, v in own.items()}, measure).items():
            by_task[task][label] = own[label]
        if len(by_task) > 1:
            differing = frozenset.union(*by_task) - frozenset.intersection(*by_task)
            notes.append(
                f"The configurations on {env} were evaluated with different "
                f"{', '.join(sorted(dict(differing)))}, so only those that agree are "
                "ranked together."
            )
        rivals = [alike for alike in by_task.values() if len(alike) > 1]
        for number, alike in enumerate(rivals, 1):
            name = f"{env} (task {number})" if len(rivals) > 1 else env
            if ranking := _on_one(name, alike, measure):
                rankings.append((env, ranking))
                fallbacks[reason] += [name] * bool(reason)
    for reason, names in fallbacks.items():
        if names:
            notes.append(
                f"The ranking on {labels.some_of(names)} uses training returns, because "
                f"{reason}."
            )
    rows = [row for _, ranking in rankings for row in _judged(ranking, _against_one)]
    return rows + _overall(rankings), notes


def by_env(groups: Groups) -> dict[str, dict[str, list[Run]]]:
    """Returns the seeds of each configuration, for each environment in order."""
    found: dict[str, dict[str, list[Run]]] = collections.defaultdict(dict)
    for (label, env), seeds in groups.items():
        found[env][label] = seeds
    return dict(sorted(found.items()))


def why_no_evaluation(runs: Sequence[Run]) -> str | None:
    """Returns why evaluations cannot rank these runs, if they cannot."""
    if any(run.finished and not run.evaluation for run in runs):
        return (
            "a run finished with no evaluation at its end, as it does when "
            "Runner.eval_episodes is 0"
        )
    return None if any(r.evaluation for r in runs) else "no run has been evaluated yet"


def evaluation_measure(runs: Sequence[Run]) -> str:
    """Returns what picks the runs' best weights, if they agree on that, or else the return."""
    evaluated = [run for run in runs if run.evaluation]
    chosen = {run.best_by or measures.default(run.evaluation) for run in evaluated}
    return chosen.pop() if len(chosen) == 1 else measures.RETURN


def _on_one(env: str, groups: Mapping[str, list[Run]], measure: str) -> list[_Entry]:
    entries = []
    for label, seeds in groups.items():
        ours = final_scores(seeds, measure)
        row = _row(label, env, measure, [measures.sign(measure) * x for x in ours])
        row["unfinished"] = sum(not run.finished for run in seeds)
        key = (
            row["unfinished"] > 0,
            any(run.trial for run in seeds),
            1 - len(ours) / len(seeds),  # The share of seeds with no score.
            -statistics.fmean(ours or [0]),
        )
        entries.append(_Entry(key, row, [_independent_scores(seeds, measure)]))
    return _numbered(entries) if any(entry.row["runs"] for entry in entries) else []


def _independent_scores(seeds: Sequence[Run], measure: str) -> list[float]:
    """Runs of one seed say nothing of the noise between seeds, so they count as one."""
    by_seed: dict[Run | int, list[float]] = collections.defaultdict(list)
    for run in seeds:
        by_seed[run if run.seed is None else run.seed] += final_scores([run], measure)
    return [statistics.fmean(values) for values in by_seed.values() if values]


def _overall(rankings: list[tuple[str, list[_Entry]]]) -> list[_Row]:
    """Ranks by mean rank the configurations that met each other on every environment."""
    places: dict[str, dict[int, _Entry]] = collections.defaultdict(dict)
    for index, (_, ranking) in enumerate(rankings):
        for entry in ranking:
            places[entry.row["configuration"]][index] = entry
    rivals = collections.defaultdict(list)
    for label, own in places.items():
        if len(own) == len(dict(rankings)) > 1:
            rows = [entry.row for entry in own.values()]
            row = _row(label, ALL, "mean rank", [float(r["rank"]) for r in rows])
            row |= {key: sum(r[key] for r in rows) for key in ("runs", "unfinished")}
            # A place that is due to its standing says nothing of its scores.
            seeds = [[] if any(e.key[1:-1]) else e.seeds[0] for e in own.values()]
            rivals[tuple(own)].append(_Entry((row["score"],), row, seeds))
    return [
        row
        for met in rivals.values()
        if len(met) > 1
        for row in _judged(_numbered(met), _against_all)
    ]


def _row(label: str, env: str, measure: str, values: list[float]) -> _Row:
    return {
        "configuration": label,
        "env": env,
        "measure": measure,
        **scores.spread(values, "score"),
        "runs": len(values),
    }


def _numbered(entries: Sequence[_Entry]) -> list[_Entry]:
    """Sorts the entries, and gives each row its rank. Equal keys share a rank."""
    ranks: dict[tuple, int] = {}
    return [
        entry._replace(row={"rank": ranks.setdefault(entry.key, place), **entry.row})
        for place, entry in enumerate(sorted(entries, key=lambda entry: entry.key), 1)
    ]


def _against_one(upper: _Entry, lower: _Entry) -> _Row:
    ours, theirs = upper.seeds[0], lower.seeds[0]
    if upper.key[:-1] != lower.key[:-1] or not (ours and theirs):
        return {}
    return {
        "lead": lower.key[-1] - upper.key[-1],
        "noise": noise.margin(ours, theirs),
        "verdict": noise.on_one(ours, theirs),
    }


def _against_all(upper: _Entry, lower: _Entry) -> _Row:
    if bool(upper.row["unfinished"]) != bool(lower.row["unfinished"]):
        return {}
    return {
        "lead": lower.row["score"] - upper.row["score"],
        "verdict": noise.on_all(upper.seeds, lower.seeds),
    }


def _judged(
    ranking: Sequence[_Entry], compare: Callable[[_Entry, _Entry], _Row]
) -> list[_Row]:
    """Adds each row's lead over the next, and all the ranks that it cannot be told from."""
    blank: _Row = dict.fromkeys(("lead", "noise", "verdict"))
    rows: list[_Row] = [entry.row | blank for entry in ranking]
    alike: list[set[int]] = [set() for _ in rows]
    for i, j in itertools.combinations(range(len(rows)), 2):
        found = compare(ranking[i], ranking[j])
        if j == i + 1:
            rows[i] |= found
        if found.get("verdict") == noise.WITHIN:
            alike[i].add(rows[j]["rank"])
            alike[j].add(rows[i]["rank"])
    return [row | {"within_noise_of": _ranks(own)} for row, own in zip(rows, alike)]


def _ranks(ranks: set[int]) -> str | None:
    """Returns text such as 'ranks 1, 3-6', which no spreadsheet takes for a number or a date."""
    spans = []
    for _, run in itertools.groupby(enumerate(sorted(ranks)), lambda x: x[1] - x[0]):
        first, *rest = (rank for _, rank in run)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(spans)}" if ranks else None
