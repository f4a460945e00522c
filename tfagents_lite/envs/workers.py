"""Steps environments in worker processes."""

import contextlib
import importlib
import io
import logging
import multiprocessing
import pickle
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gin
import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs import reaper
from tfagents_lite.envs.backend import Outcome, Seeds, SerialBackend

_log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5  # Before the first notice of a wait. It doubles with each notice.
_STARTUP_SECONDS = 30  # More for a reset, which may wait for the workers' imports.


class WorkerBackend:
    """Shares the environments out over processes that each run a `SerialBackend`."""

    def __init__(
        self, factory: Callable[[], gym.Env], num_envs: int, num_workers: int
    ) -> None:
        # One copy here first, so that a bad setting fails once, in this process.
        with factory() as probe:
            self.observation_space = probe.observation_space
            self.action_space = probe.action_space
        self._shares = np.array_split(np.arange(num_envs), min(num_workers, num_envs))
        self._pipes = []
        self._processes = []
        self._patience = _PATIENCE_SECONDS
        package = _FactoryPackage(factory)
        context = multiprocessing.get_context("spawn")  # Forking TensorFlow can hang.
        for share in self._shares:
            ours, theirs = context.Pipe()
            process = context.Process(
                target=_serve, args=(theirs, package, share.tolist()), daemon=True
            )
            process.start()
            theirs.close()  # Or a dead worker's pipe would never reach its end.
            self._pipes.append(ours)
            self._processes.append(process)
        pids = [str(process.pid) for process in self._processes]
        self._reaper = subprocess.Popen(
            # By its path, and with -P, so that it imports nothing of this package.
            [sys.executable, "-P", reaper.__file__, *pids],
            stdin=subprocess.PIPE,
            start_new_session=True,  # Out of reach of the signals that stop a run.
        )

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        arguments = [(seeds, [logs[i] for i in share]) for share in self._shares]
        return _concatenate(self._call("reset", arguments))

    def step(self, action: specs.Nest) -> Outcome:
        arguments = [(specs.take(action, share),) for share in self._shares]
        outcomes = self._call("step", arguments)
        joined = _concatenate([outcome._replace(infos=[]) for outcome in outcomes])
        return joined._replace(infos=[i for outcome in outcomes for i in outcome.infos])

    def logs(self) -> list[dict[str, Any]]:
        shares = self._call("logs", [() for _ in self._shares])
        return [log for share in shares for log in share]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        deadline = time.monotonic() + reaper.GRACE_SECONDS
        for process in self._processes:
            process.join(timeout=max(deadline - time.monotonic(), 0))
            process.kill()
            process.join(timeout=1)
        self._reaper.kill()
        if self._reaper.stdin:
            self._reaper.stdin.close()
        self._reaper.wait()

    def _call(self, method: str, arguments: list[Any]) -> list[Any]:
        for pipe, its_arguments in zip(self._pipes, arguments):
            with contextlib.suppress(ConnectionError):  # Reported by `_receive`.
                pipe.send((method, its_arguments))
        return [self._receive(worker, method) for worker in range(len(self._pipes))]

    def _wait(self, worker: int, method: str) -> None:
        """Returns once `worker` has answered, and says so if that takes long."""
        allowance = _STARTUP_SECONDS if method == "reset" else 0
        seconds = 0
        try:
            while not self._pipes[worker].poll(1):
                # A dead worker's own children can hold its pipe open.
                if not self._processes[worker].is_alive():
                    raise EOFError
                seconds += 1
                if seconds >= self._patience + allowance:
                    self._patience *= 2
                    _log.warning(
                        "Waiting for environments %s: `%s` has not returned in %d seconds.",
                        self._busy_envs(worker),
                        method,
                        seconds,
                    )
        except (KeyboardInterrupt, SystemExit):
            _log.warning(
                "Stopped waiting for environments %s.", self._busy_envs(worker)
            )
            raise

    def _busy_envs(self, first_worker: int) -> list[int]:
        """Returns the environments of the workers, from this one on, that have not answered."""
        return [
            env
            for pipe, share in zip(
                self._pipes[first_worker:], self._shares[first_worker:]
            )
            if not pipe.poll()
            for env in share.tolist()
        ]

    def _receive(self, worker: int, method: str) -> Any:
        process = self._processes[worker]
        try:
            self._wait(worker, method)
            result, failure = self._pipes[worker].recv()
        except (EOFError, ConnectionError):
            process.join(timeout=5)
            raise errors.UserError(
                f"The worker of environments {self._shares[worker].tolist()} died with "
                f"exit code {process.exitcode}. Runner.debug = True runs them in this "
                "process."
            ) from None
        if failure:
            raise result from RuntimeError(
                f"In environment worker {worker}:\n{failure}"
            )
        return result


def _concatenate(nests: list[specs.Nest]) -> specs.Nest:
    return specs.map_nest(lambda *parts: np.concatenate(parts), *nests)


class _FactoryPackage:
    """Carries an environment factory to a worker, with the gin bindings it may need.

    Gin's wrappers cannot be pickled, so they travel by name.
    """

    def __init__(self, factory: Callable[[], gym.Env]) -> None:
        references = {
            id(reference.scoped_configurable_fn): reference
            for reference in gin.config.iterate_references(gin.config._CONFIG)
        }
        modules: list[str] = []

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                if reference := references.get(id(value)):
                    modules.append(reference.configurable.wrapped.__module__)
                    return reference.scoped_selector
                return None

        buffer = io.BytesIO()
        Pickler(buffer).dump(factory)
        self._factory = buffer.getvalue()
        self._modules = modules
        self._config = gin.config_str()
        self.scope = gin.current_scope()
        imported = {statement.module for statement in gin.config._IMPORTS}
        self._from_imports = {
            (reference.configurable.module, reference.configurable.name)
            for reference in references.values()
            if reference.configurable.module in imported
        }

    def open(self) -> Callable[[], gym.Env]:
        class Unpickler(pickle.Unpickler):
            def persistent_load(self, selector: str) -> Any:
                return gin.config.parse_value(f"@{selector}").scoped_configurable_fn

        for module in self._modules:
            importlib.import_module(module)
        for module, name in self._from_imports:
            imported = importlib.import_module(module)
            if f"{module}.{name}" not in gin.config._REGISTRY:  # It has no decorator.
                gin.external_configurable(getattr(imported, name), name, module)
        gin.parse_config(self._config, skip_unknown=True)
        return Unpickler(io.BytesIO(self._factory)).load()


def _serve(pipe: Connection, package: _FactoryPackage, indices: list[int]) -> None:
    # These reach the whole process group, and the trainer needs us while it saves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        factory = package.open()
        with gin.config_scope(package.scope):
            backend = SerialBackend(factory, indices)
        with contextlib.closing(backend):
            while request := _next_request(pipe):
                method, arguments = request
                pipe.send((getattr(backend, method)(*arguments), None))
    except Exception as error:
        failure = traceback.format_exc()
        try:
            error = pickle.loads(pickle.dumps(error))
        except Exception:  # Not every exception survives pickling.
            error = RuntimeError(f"{type(error).__name__}: {error}")
        with contextlib.suppress(ConnectionError):
            pipe.send((error, failure))


def _next_request(pipe: Connection) -> Any:
    """Returns None once the trainer has closed the pipe, or died."""
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        return None
