"""The interface for watching, changing and stopping a run."""

import collections
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tfagents_lite import errors, specs
from tfagents_lite.storage import archive

if TYPE_CHECKING:
    from tfagents_lite.experiment.run import Run

_log = logging.getLogger(__name__)


class Callback:
    """The base of an object that watches, changes or stops a run. Override any of its hooks.

    A hook that returns True ends the run, which is then saved and evaluated. See
    docs/how-to/extending.md.
    """

    def on_start(self, run: "Run") -> bool | None:
        """The run calls this before its first step, and again at each resume, after `restore`."""
        return None

    def on_step(self, run: "Run", step: specs.Step | None) -> bool | None:
        """The run calls this once the agent has observed a `Step`, and learnt if that was due.

        For an offline agent, `step` is None. On a batched simulator, some of its rows may
        not be `valid`.
        """
        return None

    def on_episode(self, episode: dict[str, float]) -> bool | None:
        """The run calls this with each new row of `episodes.csv`, as a dict."""
        return None

    def on_metrics(self, metrics: dict[str, float]) -> bool | None:
        """The run calls this with each new row of `metrics.csv`, as a dict."""
        return None

    def on_evaluation(self, evaluation: dict[str, float]) -> bool | None:
        """The run calls this with each new row of `evaluations.csv`, as a dict."""
        return None

    def on_checkpoint(self, run: "Run") -> bool | None:
        """The run calls this once a checkpoint is on disk, including the one at a stop."""
        return None

    def on_end(self, run: "Run") -> None:
        """The run calls this after its last checkpoint, whether it finished or was stopped.

        It is not called after an error.
        """

    def state(self) -> dict[str, Any]:
        """Returns what checkpoints should keep: dicts and lists of numbers, text and arrays."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes back what `state` returned, when the run resumes."""


_HOOKS = [name for name in vars(Callback) if name.startswith("on_")]


class Callbacks:
    """A run's callbacks. Each may be a class, or any object that has some of the hooks.

    Attributes:
        instances: The callbacks, with each class made into an object.
        hooks: For each hook's name, the methods that override it.
        stop_requested: Whether one has returned True.
    """

    def __init__(self, given: Sequence[Any]) -> None:
        callbacks = [item() if isinstance(item, type) else item for item in given]
        for callback in callbacks:
            check(callback)
        self.instances = callbacks
        self.stop_requested = False
        self.hooks: dict[str, list[Callable[..., Any]]] = {
            name: [getattr(c, name) for c in callbacks if _overrides(c, name)]
            for name in _HOOKS
        }
        # State is saved under the class's name, so the list may change between starts.
        self._stateful = {}
        counts = collections.Counter[str]()
        for callback in callbacks:
            if _overrides(callback, "state") and _overrides(callback, "restore"):
                kind = type(callback).__name__
                self._stateful[f"{kind}/{counts[kind]}"] = callback
                counts[kind] += 1

    def call(self, hook: str, *arguments: Any) -> None:
        for method in self.hooks[hook]:
            if method(*arguments):
                self.stop_requested = True

    def call_with_row(self, hook: str, row: dict[str, Any]) -> None:
        """Gives each callback a copy of its own."""
        for method in self.hooks[hook]:
            if method(dict(row)):
                self.stop_requested = True

    def state(self) -> dict[str, Any]:
        self.check_state()
        return {name: callback.state() for name, callback in self._stateful.items()}

    def check_state(self) -> None:
        """Refuses state that cannot be saved, before a checkpoint is lost to it."""
        for callback in self._stateful.values():
            archive.check_storable(
                f"{type(callback).__name__}.state()", callback.state()
            )

    def restore(self, saved: dict[str, Any]) -> None:
        for name, state in saved.items():
            if name in self._stateful:
                self._stateful[name].restore(state)
            else:
                _log.warning(
                    "The checkpoint holds the state of a %s callback, which this start does "
                    "not have. The next checkpoint will not hold it.",
                    name.rpartition("/")[0],
                )


def has_hooks(callback: Any) -> bool:
    return any(hasattr(callback, name) for name in _HOOKS)


def check(callback: Any) -> None:
    """Refuses a class or object that has no hook, and warns of methods that go unused."""
    if not has_hooks(callback):
        raise errors.UserError(f"Runner.callbacks: {callback!r} is not a Callback.")
    its_class = callback if isinstance(callback, type) else type(callback)
    kind = its_class.__name__
    for name in dir(its_class):
        if name.startswith("on_") and name not in _HOOKS:
            hint = errors.suggestion(name, _HOOKS)
            _log.warning(
                "%s.%s is not a hook, and the run never calls it.%s", kind, name, hint
            )
    if _overrides(callback, "state") != _overrides(callback, "restore"):
        _log.warning(
            "%s needs both state and restore, or checkpoints keep nothing of it.", kind
        )


def _overrides(callback: Any, name: str) -> bool:
    method = getattr(callback, name, None)
    return callable(method) and getattr(method, "__func__", method) is not getattr(
        Callback, name
    )
