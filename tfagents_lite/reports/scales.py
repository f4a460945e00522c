"""Puts the scores of different environments on one scale, where higher is better."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import games

HUMAN = "human-normalised"
GIVEN = "normalised"
OBSERVED = "min-max normalised"
RAW = "raw"


class Range(NamedTuple):
    """The scores that count as 0 and as 1."""

    zero: float
    one: float

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        if self.zero == self.one:  # Every run then has the best score.
            return scores - self.zero + 1
        return (scores - self.zero) / (self.one - self.zero)


def parse(flags: Sequence[str], envs: Collection[str]) -> dict[str, Range]:
    """Returns the range that the flags --score_range give to each of `envs`, if any."""
    ranges: dict[str, Range] = {}
    for flag in flags:
        env, _, text = (part.strip() for part in flag.rpartition("="))
        try:
            zero, one = map(float, text.split(":"))
        except ValueError:
            zero = one = math.nan
        if not (zero < one and math.isfinite(one - zero)):
            raise errors.UserError(
                f"Cannot read --score_range={flag}. Give the return that counts as 0 and a "
                "higher one that counts as 1, as in --score_range=Hopper-v5=0:3500."
            )
        if env and env not in envs:
            raise errors.UserError(
                f"--score_range names {env}, on which there is no run."
                + errors.suggestion(env, envs)
            )
        if ranges.setdefault(env, Range(zero, one)) != (zero, one):
            raise errors.UserError(
                f"--score_range gives {env or 'all environments'} two ranges."
            )
    return {env: r for env in envs if (r := ranges.get(env) or ranges.get(""))}


def fixed(env: str, given: dict[str, Range]) -> tuple[str, Range | None]:
    """Returns an environment's scale, and its range of returns unless the runs decide that."""
    if env in given:
        return GIVEN, given[env]
    if (game := games.game_of(env)) in games.RANDOM_AND_HUMAN:
        return HUMAN, Range(*games.RANDOM_AND_HUMAN[game])
    return OBSERVED, None


def observed(finals: Iterable[float], along_the_way: Iterable[float]) -> Range:
    """Returns the range from the worst score at any time to the best final one.

    The worst is usually an untrained policy's. The worst final score would not do: where
    all runs end close together, it would stretch their noise over the whole scale.
    """
    finals = list(finals)
    return Range(min([*finals, *along_the_way]), max(finals))
