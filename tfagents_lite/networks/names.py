"""Lasting names for variables, such as 'q/encoder/dense/0/kernel'.

Keras's own paths count the layers that a process has made, so they vary from build to
build. These follow the attributes that hold each layer, and so do not depend on the
order in which layers were created.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras

Parts = Mapping[str, Sequence[keras.Layer]]
"""An agent's networks, grouped under names that checkpoints keep."""

# Where Keras and TensorFlow list a layer's contents again, in order of creation.
_BOOKKEEPING = re.compile(r"_layers|_(non_)?trainable_variables|_self_.*")


class NamedLayers(list[keras.Layer]):
    """A list of layers that are named by their roles, in place of their positions."""

    def __init__(self, layers: Mapping[str, keras.Layer]) -> None:
        super().__init__(layers.values())
        self.by_name = dict(layers)

    @classmethod
    def join(cls, groups: Mapping[str, "NamedLayers"]) -> "NamedLayers":
        """Returns all the layers, each named below its group."""
        return cls(
            {
                f"{group}/{name}": layer
                for group, layers in groups.items()
                for name, layer in layers.by_name.items()
            }
        )


def variable_names(parts: Parts) -> dict[int, str]:
    """Returns the name of every variable of `parts`, by the variable's `id`."""
    names: dict[int, str] = {}
    for part, layers in parts.items():
        _visit(part, layers, names, set())
    return names


def unique(name: str, taken: Iterable[str]) -> str:
    """Returns `name`, with a number added if it is taken."""
    taken = set(taken)
    candidate = name
    count = 0
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    return candidate


def own_name(variable: keras.Variable) -> str:
    """Returns the name that a variable was given, or 'variable' if it was given none."""
    return "variable" if variable.name.startswith("variable") else variable.name


def _visit(path: str, item: Any, names: dict[int, str], seen: set[int]) -> None:
    if id(item) in seen:  # A layer can be shared, or can hold its parent.
        return
    if isinstance(item, keras.Layer):
        seen.add(id(item))
    if isinstance(item, keras.Variable) and own_name(item) == "variable":
        names.setdefault(id(item), unique(path, names.values()))
    for key, child in _children(item):
        _visit(f"{path}/{key}", child, names, seen)
    if isinstance(item, keras.Layer):
        for variable in item.variables:
            if id(variable) not in names:
                name = f"{path}/{own_name(variable)}"
                names[id(variable)] = unique(name, names.values())


def _children(item: Any) -> list[tuple[Any, Any]]:
    if isinstance(item, NamedLayers):
        return list(item.by_name.items())
    if isinstance(item, keras.Sequential | keras.Function):
        return _children(item.layers)
    if isinstance(item, keras.Layer):
        return [
            (name.lstrip("_"), value)
            for name, value in sorted(vars(item).items())
            if not _BOOKKEEPING.fullmatch(name)
        ]
    if isinstance(item, dict):
        return list(item.items())
    if isinstance(item, list | tuple):
        return [(_given_name(child) or i, child) for i, child in enumerate(item)]
    return []


def _given_name(item: Any) -> str | None:
    """Returns a layer's name, unless Keras could have made it up from the class's."""
    if not isinstance(item, keras.Layer):
        return None
    stem = re.sub(r"_\d+$", "", item.name).replace("_", "")
    is_automatic = stem == type(item).__name__.lower().replace("_", "")
    return None if is_automatic else item.name
