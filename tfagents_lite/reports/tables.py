"""Groups runs by their settings, and works out every number that a report shows."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import (
    aggregates,
    baselines,
    configs,
    curves,
    dopamine,
    finals,
    games,
    labels,
    matching,
    measures,
    ranking,
    scales,
    scores,
    suites,
)
from tfagents_lite.reports.runs import (
    EVALUATIONS,
    UNNAMED,
    BadRun,
    Groups,
    Run,
    final_scores,
)

Row = dict[str, Any]


@dataclasses.dataclass
class Report:
    """All that the page, the CSV file and the summary show.

    Attributes:
        tables: Rows of 'scores', 'ranking', 'comparison', 'finals', 'runs', 'curves',
            'hours', 'plots', 'left_out' and each of `aggregates.TABLES`.
        suites: The comparisons that the rows of `aggregates.TABLES` name.
        published: The runs [5, iterations] to draw behind a configuration and environment.
        notes: Why some have none, and what else a reader should know of the numbers.
    """

    tables: dict[str, list[Row]]
    suites: list[suites.Suite]
    published: dict[tuple[str, str], np.ndarray]
    notes: list[str]


def build(
    found: Sequence[Run | BadRun],
    reference: dopamine.Reference | None,
    plotted: Sequence[str] = (),
    others: Sequence[str] = (),
    score_ranges: Sequence[str] = (),
) -> Report:
    """Works out the tables.

    Args:
        plotted: Columns of the logs, to chart beside the training return.
        others: The files of --others.
        score_ranges: The values of --score_range.
    """
    runs = [run for run in found if isinstance(run, Run)]
    bad_runs = [run for run in found if isinstance(run, BadRun)]
    if not runs:
        reasons = "\n".join(run.reason for run in bad_runs)
        raise errors.UserError(f"No run can be scored.\n{reasons}")
    columns = curves.find_columns(runs, plotted)
    groups: Groups = collections.defaultdict(list)
    for label, run in zip(labels.label_runs(runs), runs):
        groups[label, run.env].append(run)
    groups = dict(sorted(groups.items()))
    published, notes = _published(groups, reference) if reference else ({}, [])
    ranked, on_tasks = ranking.rank(groups)
    notes += [
        *_without_environment(groups),
        *_on_early_episodes(runs),
        *_cautions(groups),
        *on_tasks,
        *_differences(groups),
        *_departures(groups),
    ]
    given = scales.parse(score_ranges, {run.env for run in runs})
    own, on_suites = suites.form(groups, given)
    joined, on_baselines = baselines.join(own, reference, others)
    shown = suites.named(joined)
    notes += [
        *on_suites,
        *_on_suites(joined),
        *on_baselines,
        *aggregates.cautions(shown),
    ]
    tables: dict[str, list[Row]] = {
        name: []
        for name in (
            "scores",
            *aggregates.TABLES,
            *"comparison finals runs curves hours plots".split(),
        )
    }
    tables["left_out"] = [{"run": run.name, "reason": run.reason} for run in bad_runs]
    tables["ranking"] = ranked
    for suite in shown:
        for name, suite_rows in aggregates.rows(suite).items():
            tables[name] += suite_rows
    for (label, env), seeds in groups.items():
        longest = max(run.reached for run in runs if run.env == env)
        width = curves.window_width(longest)
        verdicts, on_verdicts = finals.compare(label, seeds)
        notes += on_verdicts
        parts = {
            "scores": [_summary(seeds)],
            "comparison": _comparison(seeds, published.get((label, env))),
            "finals": verdicts,
            "hours": curves.against_hours(seeds),
            "runs": map(_details, seeds),
            "curves": curves.against_steps(seeds, width),
            "plots": curves.of_columns(seeds, columns, width),
        }
        for name, rows in parts.items():
            tables[name] += [
                {"configuration": label, "env": env, **row} for row in rows
            ]
    return Report(tables, shown, published, list(dict.fromkeys(notes)))


def grouped(rows: list[Row], *keys: str) -> dict[tuple, list[Row]]:
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def _without_environment(groups: Groups) -> Iterator[str]:
    names = {
        label: None
        for (label, env), (run, *_) in groups.items()
        if env == UNNAMED and not len(run.episodes)
        if measures.RETURN not in run.logs[EVALUATIONS]
        if any(v for name, v in run.settings.items() if name.endswith(".dataset"))
        if not any(
            v for name, v in run.settings.items() if name.endswith("make_env.env")
        )
    }
    if names:
        yield (
            f"The runs of {labels.some_of(names)} learned from a dataset with no "
            "environment, so they have no returns. To score runs in an environment, give "
            "--env to `train` or --envs to `sweep`. Without one, `tfagents-lite estimate` "
            "estimates a run's return from the dataset."
        )


def _on_early_episodes(runs: Sequence[Run]) -> Iterator[str]:
    early = [run for run in runs if run.early_episodes]
    if steps := [run.first_scored_step for run in early if run.first_scored_step]:
        yield (
            f"The training returns of {len(steps):,} run(s) start when every copy of the "
            f"environment has finished an episode, which is by step {max(steps):,.0f}. The "
            "episodes that ended earlier are only the shortest. After that, a copy counts "
            "with its latest episode until it finishes another."
        )
    if names := [run.name for run in early if not run.first_scored_step]:
        yield (
            f"There is no training return or curve for {labels.some_of(names)}, where some "
            "copies of the environment have not finished an episode. The episodes that have "
            "ended are only the shortest."
        )


def _cautions(groups: Groups) -> Iterator[str]:
    unknown = set()
    for (label, env), seeds in groups.items():
        counts = collections.Counter(run.seed for run in seeds if run.seed is not None)
        for seed, count in counts.items():
            if count > 1:
                yield (
                    f"{label} on {env} has {count} runs of seed {seed}, which are not "
                    "independent."
                )
        for run in seeds:
            if run.unexplained_steps:
                yield (
                    f"{run.name}: {run.unexplained_steps:,} steps are in no row of "
                    "episodes.csv. A resume closed an episode, or rows are lost; without "
                    "metrics.csv, a report cannot tell which."
                )
            unknown |= {
                name
                for name, value in run.settings.items()
                if isinstance(value, configs.UnknownValue)
            }
    if unknown and len(groups) > 1:
        yield (
            f"Runs that were given a Python object ({', '.join(sorted(unknown))}) are not "
            "pooled, as their folders do not say what it was. To pool seeds, give an "
            "environment's id or a gin reference instead."
        )


def _differences(groups: Groups) -> Iterator[str]:
    envs = collections.defaultdict(list)
    for env, own in ranking.by_env(groups).items():
        if names := labels.unnamed_differences({k: v[0] for k, v in own.items()}):
            envs[f"also differ in {', '.join(names)}"].append(env)
        lengths = set(map(_lengths, own.values())) - {()}
        if len(lengths) > 1:
            span = f"from {min(map(min, lengths)):,} to {max(map(max, lengths)):,}"
            envs[f"trained for different numbers of steps: {span}"].append(env)
    for difference, names in envs.items():
        yield f"The configurations on {labels.some_of(names)} {difference}."


def _departures(groups: Groups) -> Iterator[str]:
    for label, run in {label: seeds[0] for (label, _), seeds in groups.items()}.items():
        if names := labels.departures(label, run):
            yield f"The runs of {run.preset} depart from that preset in {labels.some_of(names)}."


def _on_suites(found: Sequence[suites.Suite]) -> Iterator[str]:
    """Says which environments a comparison leaves out, and why one has no aggregates."""
    for suite in found:
        own = [member for member in suite.members if member.runs]
        played = set.intersection(*({a.env for a in m.scores} for m in own))
        most = max(({a.env for a in m.scores} for m in own), key=len)
        if not suites.is_worth_showing(suite):
            if not suite.is_raw and suite.kind == found[0].kind:
                yield (
                    f"{own[0].name} has no aggregates, as no other configuration sets a "
                    "scale for its environments. --score_range gives them one."
                )
        elif len(own) > 1 and (lacking := sorted(most - set(suite.envs) - played)):
            yield (
                f"The comparison of {labels.some_of([m.name for m in own])} leaves out "
                f"{labels.some_of(lacking)}, where they do not all have a score."
            )


def _lengths(seeds: list[Run]) -> tuple[int, ...]:
    """Returns the different numbers of steps that the finished runs took, least first."""
    finished = [run for run in seeds if run.finished and run.goal]
    return tuple(sorted({min(run.goal, run.reached) for run in finished}))


def _published(
    groups: Groups, reference: dopamine.Reference
) -> tuple[dict[tuple[str, str], np.ndarray], list[str]]:
    published = {}
    notes = []
    for (label, env), seeds in groups.items():
        if finals.preset_of(seeds[0]):
            continue  # Its published figures are final scores, and not curves.
        preset, differences = matching.nearest_preset(
            seeds[0].settings, dopamine.AGENTS
        )
        if not (game := games.game_of(env)):
            notes.append(f"{env} is not an Atari game, so it has no published runs.")
        elif differences:
            names = ", ".join(differences[:3]) + " and more" * (len(differences) > 3)
            notes.append(
                f"{label} is no published agent: it differs from {preset} in {names}."
            )
        elif (theirs := reference.curves(game, preset)) is None:
            notes.append(
                f"The reference has no runs of {dopamine.AGENTS[preset]} on {game}."
            )
        elif max(run.reached for run in seeds) < dopamine.ITERATION_STEPS:
            notes.append(
                f"{label} on {env} has yet to reach the first published point, which is at "
                f"step {dopamine.ITERATION_STEPS:,}."
            )
        else:
            published[label, env] = theirs
    return published, list(dict.fromkeys(notes))


def _summary(seeds: list[Run]) -> Row:
    training = scores.spread(final_scores(seeds, measures.TRAINING), "return")
    evaluation = final_scores(seeds, measures.RETURN)
    return {
        "runs": len(seeds),
        "unfinished": sum(not run.finished for run in seeds),
        "step": min(run.reached for run in seeds),
        **training,
        "human_normalized": games.human_normalized(seeds[0].env, training["return"]),
        "evaluation": float(np.mean(evaluation)) if evaluation else None,
    }


def _details(run: Run) -> Row:
    summary = _summary([run])
    shown = ("unfinished", "step", "return", "human_normalized", "evaluation")
    return {"run": run.name, "seed": run.seed, **{key: summary[key] for key in shown}}


def _comparison(seeds: list[Run], published: np.ndarray | None) -> Iterator[Row]:
    if published is None:
        return
    for row in curves.by_iteration(seeds, dopamine.ITERATION_STEPS):
        if (k := row["from_step"] // dopamine.ITERATION_STEPS) < published.shape[1]:
            theirs = published[:, k]
            difference = row["return"] - float(theirs.mean())
            tolerance = scores.tolerance(theirs)
            yield row | {
                "published": float(theirs.mean()),
                "published_low": float(theirs.min()),
                "published_high": float(theirs.max()),
                "difference": difference,
                "tolerance": tolerance,
                "verdict": scores.verdict(difference, tolerance),
            }
