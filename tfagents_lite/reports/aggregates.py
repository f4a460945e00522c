"""Works out a suite's rows: aggregates, their curves, profiles and improvements."""

import dataclasses
import itertools
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tfagents_lite.reports import (
    bootstrap,
    curves,
    dopamine,
    labels,
    measures,
    scales,
    scores,
)
from tfagents_lite.reports.runs import EVALUATIONS, Run
from tfagents_lite.reports.suites import Member, Suite

TABLES = ("aggregates", "aggregate_curves", "profiles", "improvement", "scales")
STATISTICS: dict[str, bootstrap.Statistic] = {
    "median": bootstrap.median,
    "IQM": bootstrap.interquartile_mean,
    "mean": bootstrap.mean,
    "optimality gap": bootstrap.optimality_gap,
}
CURVE_STATISTICS = ("IQM", "median")

_RUNS_ON_ONE = 5  # The fewest that get an interval on a single environment.
_ENOUGH_RUNS = 10  # From here on, an interval is nearly as wide as it should be.
_THRESHOLDS = 100
_EVALUATIONS = 40

_Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Sample:
    """A member's normalised scores, and their redraws if there are enough runs for that."""

    member: Member
    games: list[np.ndarray]
    redraws: np.ndarray | None

    def estimate(
        self, statistic: bootstrap.Statistic, games: bootstrap.Games | None = None
    ) -> tuple[Any, Any, Any]:
        """Returns a statistic and the ends of its interval. `games` may be earlier scores."""
        games = games or self.games
        point = statistic(games, bootstrap.once(games))
        if self.redraws is None:
            return point, None, None
        low, high = bootstrap.interval(statistic(games, self.redraws))
        return point, low, high


def rows(suite: Suite) -> dict[str, list[_Row]]:
    """Returns the suite's rows of each of `TABLES`."""
    ranges = suite.normalizers()
    samples = [_sample(member, suite, ranges) for member in suite.members]
    found = {
        "aggregates": _aggregates(suite, samples),
        "scales": _scales(suite, ranges),
    }
    if suite.is_drawn:
        with_runs = [sample for sample in samples if not sample.member.only_means]
        found["profiles"] = _profiles(suite, with_runs)
        found["improvement"] = _improvement(with_runs)
        if not suite.is_raw:  # Its learning curves show that.
            found["aggregate_curves"] = _curves(suite, with_runs, ranges)
    return {
        table: [{"suite": suite.name, **row} for row in found.get(table, ())]
        for table in TABLES
    }


def cautions(suites: Sequence[Suite]) -> Iterator[str]:
    """Says where curves or intervals are missing, and where intervals are too narrow."""
    missing: dict[str, None] = {}
    narrow: dict[str, None] = {}
    for suite in suites:
        for member in suite.members:
            sizes = [len(member.scores[arena]) for arena in suite.arenas]
            if member.only_means:
                continue
            if not _can_redraw(sizes):
                missing[member.name] = None
            elif min(sizes) < _ENOUGH_RUNS:
                narrow[member.name] = None
    everyone = {m.name for suite in suites for m in suite.members if not m.only_means}

    def whose(names: Collection[str]) -> str:
        return "" if len(names) == len(everyone) else f" of {labels.some_of(names)}"

    if no_curve := {
        m.name: None for s in suites for m in s.members if _lacks_evaluation_curve(s, m)
    }:
        yield (
            f"There is no evaluation curve of {labels.some_of(no_curve)}. A curve needs two "
            "steps at which all of a configuration's runs were evaluated."
        )
    if missing:
        yield (
            f"Some intervals{whose(missing)} are missing. A bootstrap needs 2 seeds on "
            f"several environments, or {_RUNS_ON_ONE} on one."
        )
    if narrow:
        yield (
            f"The intervals{whose(narrow)} are likely too narrow, because an environment "
            f"has fewer than {_ENOUGH_RUNS} seeds."
        )


def _can_redraw(sizes: Sequence[int]) -> bool:
    return max(sizes) >= (2 if len(sizes) > 1 else _RUNS_ON_ONE)


def _sample(member: Member, suite: Suite, ranges: Sequence[scales.Range]) -> _Sample:
    games = [r.normalize(member.scores[a]) for a, r in zip(suite.arenas, ranges)]
    if not _can_redraw([len(game) for game in games]):
        return _Sample(member, games, None)
    # Members are redrawn independently, and each one alike whoever stands beside it.
    seed = zlib.crc32(member.name.encode(errors="replace"))
    return _Sample(member, games, bootstrap.redraws(games, seed))


def _numbers(key: str, point: Any, low: Any, high: Any, sign: int = 1) -> _Row:
    if low is None:
        return {key: sign * float(point), "low": None, "high": None}
    low, high = sorted((sign * float(low), sign * float(high)))
    return {key: sign * float(point), "low": low, "high": high}


def _aggregates(suite: Suite, samples: Sequence[_Sample]) -> Iterator[_Row]:
    is_human = suite.scale == scales.HUMAN and not suite.is_raw
    for sample in samples:
        member = sample.member
        names: Sequence[str] = ("IQM", "mean") if suite.is_raw else list(STATISTICS)
        for name in ("median", "mean") if member.only_means else names:
            numbers = _numbers("score", *sample.estimate(STATISTICS[name]), suite.sign)
            yield {
                "configuration": member.name,
                "statistic": f"{name} of {suite.kind}",
                "games": len(sample.games),
                "runs": None if member.only_means else sum(map(len, sample.games)),
                "unfinished": sum(not r.finished for r in member.runs_in(suite.arenas)),
                **numbers,
                "human_normalized": numbers["score"] if is_human else None,
                "source": member.source,
            }


def _scales(suite: Suite, ranges: Sequence[scales.Range]) -> Iterator[_Row]:
    for arena, (zero, one) in zip(suite.arenas, ranges):
        sign = measures.sign(arena.measure)
        yield {
            "env": arena.env,
            "measure": arena.measure,
            "scale": scales.RAW if suite.is_raw else suite.scale,
            "zero": None if suite.is_raw else sign * float(zero),
            "one": None if suite.is_raw else sign * float(one),
        }


def _profiles(suite: Suite, samples: Sequence[_Sample]) -> Iterator[_Row]:
    thresholds = _thresholds(suite, samples)

    def profile(games: bootstrap.Games, counts: np.ndarray) -> np.ndarray:
        return bootstrap.profile(games, counts, thresholds)

    for sample in samples:
        shares, lows, highs = sample.estimate(profile)
        for k, threshold in enumerate(thresholds):
            ends = (None, None) if lows is None else (lows[k], highs[k])
            yield {
                "configuration": sample.member.name,
                "threshold": suite.sign * float(threshold),
                **_numbers("fraction", shares[k], *ends),
            }


def _thresholds(suite: Suite, samples: Sequence[_Sample]) -> np.ndarray:
    """Returns round numbers that span the scores, but for Atari's long tails."""
    pooled = np.concatenate([game for sample in samples for game in sample.games])
    low, high = pooled.min(), pooled.max()
    if suite.scale == scales.HUMAN and not suite.is_raw:
        low, high = min(0, np.quantile(pooled, 0.02)), max(1, np.quantile(pooled, 0.95))
    elif not suite.is_raw:
        low, high = min(0, low), max(1, high)
    step = scores.round_number((high - low or max(abs(high), 1)) / _THRESHOLDS)
    first = np.ceil(low / step) - 1 if suite.is_raw else np.floor(low / step)
    multiples = np.arange(first, np.ceil(high / step) + 1)
    return np.array([float(f"{k * step:.12g}") for k in multiples])


def _improvement(samples: Sequence[_Sample]) -> Iterator[_Row]:
    """Yields both orders of each pair that has a configuration of the user's."""
    for ours, theirs in itertools.combinations(samples, 2):
        if ours.member.source and theirs.member.source:
            continue
        x, y = ours.games, theirs.games
        chance = bootstrap.improvement(x, bootstrap.once(x), y, bootstrap.once(y))
        ends = flipped = (None, None)
        if ours.redraws is not None and theirs.redraws is not None:
            redrawn = bootstrap.improvement(x, ours.redraws, y, theirs.redraws)
            low, high = bootstrap.interval(redrawn)
            ends, flipped = (low, high), (1 - high, 1 - low)
        for one, other, numbers in (
            (ours, theirs, (chance, *ends)),
            (theirs, ours, (1 - chance, *flipped)),
        ):
            yield {
                "configuration": one.member.name,
                "other": other.member.name,
                "games": len(x),
                **_numbers("probability", *numbers),
            }


def _curves(
    suite: Suite, samples: Sequence[_Sample], ranges: Sequence[scales.Range]
) -> Iterator[_Row]:
    """Whole runs are redrawn, so the points of a band share their redraws."""
    for sample in samples:
        windows, values = _history(suite, sample.member)
        normalized = [r.normalize(game) for game, r in zip(values, ranges)]
        for name in CURVE_STATISTICS:
            for k, (start, end) in enumerate(windows):
                games = [game[:, k] for game in normalized]
                if np.isfinite(np.concatenate(games)).all():
                    yield {
                        "configuration": sample.member.name,
                        "statistic": f"{name} of {suite.kind}",
                        "from_step": start,
                        "step": end,
                        **_numbers("score", *sample.estimate(STATISTICS[name], games)),
                    }


_History = tuple[list[tuple[int, int]], list[np.ndarray]]
"""The first and last step of each point, and each arena's scores [runs, points]."""


def _history(suite: Suite, member: Member) -> _History:
    if member.curve:
        return _published_history([member.curve[arena] for arena in suite.arenas])
    if not member.runs:
        return [], []
    if suite.kind == "training":
        return _training_history(suite, member)
    return _evaluation_history(suite, member)


def _published_history(games: Sequence[np.ndarray]) -> _History:
    count = min(game.shape[1] for game in games)
    merged = curves.window_width(count)
    starts = np.arange(0, count, merged)
    ends = np.minimum(starts + merged, count)
    values = [
        np.add.reduceat(game[:, :count], starts, axis=1) / (ends - starts)
        for game in games
    ]
    size = dopamine.ITERATION_STEPS
    return [(int(a) * size, int(b) * size) for a, b in zip(starts, ends)], values


def _training_history(suite: Suite, member: Member) -> _History:
    """Ends with the shortest run."""
    end = min(run.reached for run in member.runs_in(suite.arenas))
    width = curves.window_width(end)
    values = [
        np.array([curves.training_returns(run, end, width) for run in member.runs[a]])
        for a in suite.arenas
    ]
    return curves.windows(end, width), values


def _evaluation_history(suite: Suite, member: Member) -> _History:
    """Has the steps at which every run was evaluated, if there are two or more."""
    logs = _evaluations(suite, member)
    if len(logs) < len(member.runs_in(suite.arenas)):
        return [], []
    lined_up = curves.lined_up(list(logs.values()), max(run.num_envs for run in logs))
    by_step = {run: dict(zip(own, logs[run].value)) for run, own in zip(logs, lined_up)}
    steps = sorted(set.intersection(*map(set, by_step.values())))
    if len(steps) < 2:
        return [], []
    steps = steps[::-1][:: -(-len(steps) // _EVALUATIONS)][::-1]
    values = [
        measures.sign(arena.measure)
        * np.array([[by_step[run][s] for s in steps] for run in member.runs[arena]])
        for arena in suite.arenas
    ]
    return [(int(step), int(step)) for step in steps], values


def _evaluations(suite: Suite, member: Member) -> dict[Run, np.recarray]:
    """Returns the logged values of its arena's measure, for each run that has any."""
    return {
        run: log
        for arena in suite.arenas
        for run in member.runs.get(arena, ())
        if (log := run.logs[EVALUATIONS].get(arena.measure.removeprefix("-")))
        is not None
    }


def _lacks_evaluation_curve(suite: Suite, member: Member) -> bool:
    """Returns whether runs that were evaluated along the way give no curve."""
    if suite.kind != "evaluation" or suite.is_raw or not suite.is_drawn:
        return False
    is_repeated = any(len(log) > 1 for log in _evaluations(suite, member).values())
    return is_repeated and not _evaluation_history(suite, member)[0]
