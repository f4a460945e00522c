"""Nests: arrays, or dicts and tuples of them, handled leaf by leaf."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree

Nest = Any
"""An array, or dicts and tuples of them, in the structure of a Gymnasium space."""


def map_nest(function: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    if isinstance(nest, np.ndarray):
        return function(nest, *others)
    return optree.tree_map(function, nest, *others)


def leaves(nest: Nest) -> list[Any]:
    """Returns the nest's leaves, with dicts in the order of their sorted keys."""
    return [nest] if isinstance(nest, np.ndarray) else optree.tree_leaves(nest)


def paths(nest: Nest) -> list[tuple[Any, ...]]:
    """Returns the keys that lead to each leaf, in the order of `leaves`."""
    return optree.tree_paths(nest)


def leaves_by_path(nest: Nest) -> dict[tuple[Any, ...], Any]:
    """Returns the leaves in the nest's own order, with no dict sorted."""
    if not isinstance(nest, dict | tuple):
        return {(): nest}
    parts = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {
        (key, *path): leaf
        for key, part in parts
        for path, leaf in leaves_by_path(part).items()
    }


def named_leaves(name: str, nest: Nest) -> dict[str, Any]:
    """Returns the leaves under names such as 'observation/image', no two the same."""
    named = {}
    for path, leaf in zip(paths(nest), leaves(nest)):
        full_name = "/".join(map(str, (name, *path)))
        while full_name in named:  # The key 'a/b' beside the key 'a' that holds 'b'.
            full_name += "_"
        named[full_name] = leaf
    return named


def from_leaves(like: Nest, values: Sequence[Any]) -> Nest:
    return optree.tree_unflatten(optree.tree_structure(like), values)


def unbatch(nest: Nest) -> list[Any]:
    """Returns the rows of a batched nest, as copies."""
    if isinstance(nest, np.ndarray):
        return list(nest.copy())
    return [from_leaves(nest, row) for row in zip(*map(unbatch, leaves(nest)))]


def take(nest: Nest, index: Any) -> Nest:
    """Indexes every array in the nest."""
    return map_nest(lambda leaf: leaf[index], nest)


def where(rows: np.ndarray, chosen: Nest, other: Nest) -> Nest:
    """Takes `rows` [B] from `chosen` and the rest from `other`."""
    return map_nest(
        lambda a, b: np.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b),
        chosen,
        other,
    )
