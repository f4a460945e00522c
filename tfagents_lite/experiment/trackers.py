"""Callbacks that send a run's settings, metrics and evaluations to a tracker.

Each tracker's library runs in a process of its own. There it can fail, hang or draw
random numbers, and training goes on as it would have. Both trackers take these settings.

Args:
    name: The name of the tracked run. With None, it is the path of the run's folder.
    timeout: The most seconds that a run waits for the tracker once training has ended.
"""

import contextlib
import hashlib
import importlib.util
import json
import logging
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import gin

from tfagents_lite import errors
from tfagents_lite.experiment.callbacks import Callback
from tfagents_lite.experiment.logs import tracker_process
from tfagents_lite.settings import redaction
from tfagents_lite.storage import csv_logs
from tfagents_lite.storage.layout import TAG_PREFIXES, Layout

if TYPE_CHECKING:
    from tfagents_lite.experiment.run import Run

_log = logging.getLogger(__name__)

# The Runner's other settings leave what is learnt as it is.
_SHAPING_ON_RUNNER = ("agent", "num_envs", "seed", "warm_start")
# The user's own variables win over these.
_VARIABLES = {
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
}
# By its path, and with -P, so that it does not import this package.
_COMMAND = [sys.executable, "-P", tracker_process.__file__]
_CHECK_SECONDS = 20


class Tracker(Callback):
    """What the trackers share. Making one imports and starts nothing."""

    package: str  # Also the name of its extra.
    title: str

    def __init__(self, timeout: float, name: str | None, **options: Any) -> None:
        errors.check_positive(timeout=timeout)
        self._check_text(name=name)
        self._timeout = float(timeout)
        self._name = name
        self._options = options
        self._sender: _Sender | None = None

    def check(self) -> None:
        """Refuses settings under which nothing could ever be tracked."""

    def on_start(self, run: "Run") -> None:
        layout = Layout(run.base_dir.absolute())
        settings = {
            name: value
            for name, value in run.plain_settings().items()
            if not name.rpartition("/")[2].startswith(("MLflow.", "WandB."))
        }
        start = {
            "package": self.package,
            "folder": str(layout.trackers),
            "name": self._name or _default_name(layout.root),
            "options": self._options,
            "settings": {
                name: redaction.redact(name, value) for name, value in settings.items()
            },
            "fingerprint": _fingerprint(settings),
            "step": run.step,
            "timeout": self._timeout,
        }
        try:
            # The tracker may lack some: it was down, or is new to this run.
            earlier = [
                _message(table, row)
                for table in TAG_PREFIXES
                for row in csv_logs.read(layout.table(table)).rows
            ]
            layout.trackers.mkdir(exist_ok=True)
            self._sender = _Sender(self.title, layout.tracker_log(self.package))
        except (OSError, errors.UserError) as error:
            _log.warning("%s could not start: %s. Training goes on.", self.title, error)
            return
        for message in [start, *sorted(earlier, key=lambda row: row["step"])]:
            self._sender.send(message)

    def on_metrics(self, metrics: dict[str, float]) -> None:
        if self._sender:
            self._sender.send(_message("metrics", metrics))

    def on_evaluation(self, evaluation: dict[str, float]) -> None:
        if self._sender:
            self._sender.send(_message("evaluations", evaluation))

    def close(self, status: str) -> None:
        """Ends the tracked run, and waits up to the timeout for what is still unsent."""
        sender = self._sender
        self._sender = None
        if sender:
            sender.close(status, self._timeout)

    def _check_text(self, **settings: Any) -> None:
        for name, value in settings.items():
            if not isinstance(value, str | None):
                raise errors.UserError(
                    f"{type(self).__name__}.{name} must be text, not {value!r}."
                )


@gin.configurable
class MLflow(Tracker):
    """A callback that logs to MLflow. It needs the `mlflow` extra.

    See docs/how-to/tracking.md.

    `help(tfagents_lite.experiment.trackers)` describes the settings that trackers share.

    Args:
        tracking_uri: The address of a server, or the path of a local store. A path is a
            SQLite database if it is a file or ends in `.db`, `.sqlite` or `.sqlite3`. Any
            other path is a folder in the layout of `mlruns`. With None, it is the
            environment variable `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working
            directory.
        experiment: The name of the experiment, which is made if it is new. With None, the
            environment variable `MLFLOW_EXPERIMENT_NAME` or `MLFLOW_EXPERIMENT_ID`
            chooses it, or else it is `'tfagents-lite'`.
        tags: A dict of tags for the tracked run, or None.
    """

    package = "mlflow"
    title = "MLflow"

    def __init__(
        self,
        tracking_uri: str | os.PathLike[str] | None = None,
        experiment: str | None = None,
        name: str | None = None,
        tags: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> None:
        if isinstance(tracking_uri, os.PathLike):
            tracking_uri = os.fspath(tracking_uri)
        self._check_text(tracking_uri=tracking_uri, experiment=experiment)
        if not isinstance(tags, Mapping | None):
            raise errors.UserError(f"MLflow.tags must be a dict, not {tags!r}.")
        super().__init__(
            timeout,
            name,
            tracking_uri=_mlflow_address(tracking_uri),
            experiment=experiment,
            tags={
                str(key): str(value)
                for key, value in redaction.redact("", tags or {}).items()
            },
        )

    def check(self) -> None:
        address = self._options["tracking_uri"]
        path = address.removeprefix("sqlite:///")
        is_local = address != path or os.path.isabs(path)
        if is_local and not Path(path).exists():
            return  # Asking would make the store.
        with contextlib.suppress(subprocess.TimeoutExpired):
            answer = subprocess.run(
                [*_COMMAND, "--check"],
                input=json.dumps(self._options),
                capture_output=True,
                text=True,
                env=_VARIABLES | os.environ | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"},
                timeout=min(self._timeout, _CHECK_SECONDS),
            )
            for _, text in _answers(answer.stdout.splitlines()):
                raise errors.UserError(f"MLflow cannot track this run. {text}")


@gin.configurable
class WandB(Tracker):
    """A callback that logs to Weights & Biases. It needs the `wandb` extra.

    See docs/how-to/tracking.md.

    `help(tfagents_lite.experiment.trackers)` describes the settings that trackers share.

    Args:
        project: The name of the project. With None, it is the environment variable
            `WANDB_PROJECT`, or else `'tfagents-lite'`.
        entity: The user or team that owns the project. With None, W&B takes its own
            default.
        group: The name of a group to show the run in. With None, W&B takes its own
            default.
        tags: A list of tags for the tracked run.
        mode: `'online'`, `'offline'` or `'disabled'`, as in `wandb.init`. With None, W&B
            takes its own default. Log in first, unless the mode is `'offline'` or
            `'disabled'`.
    """

    package = "wandb"
    title = "W&B"

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: Sequence[str] = (),
        mode: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._check_text(project=project, entity=entity, group=group)
        if not isinstance(tags, list | tuple):
            raise errors.UserError(f"WandB.tags must be a list, not {tags!r}.")
        if mode is not None:
            errors.check_choice("WandB.mode", mode, ("online", "offline", "disabled"))
        super().__init__(
            timeout,
            name,
            project=project,
            entity=entity,
            group=group,
            tags=[str(tag) for tag in tags],
            mode=mode,
        )

    def check(self) -> None:
        project = self._options["project"] or os.environ.get("WANDB_PROJECT", "")
        if not re.fullmatch(r"[^/\\#?%:]{,128}", project):
            raise errors.UserError(
                f"WandB.project is {project!r}, but W&B takes at most 128 characters, and "
                "none of / \\ # ? % and :. A team's name belongs in WandB.entity."
            )
        if not all(1 <= len(tag) <= 64 for tag in self._options["tags"]):
            raise errors.UserError("Each of WandB.tags must have 1 to 64 characters.")


def check_usable(callbacks: Iterable[Any]) -> None:
    """Refuses a tracker that is not installed, is listed twice, or could never work."""
    packages = set()
    for tracker in _trackers(callbacks):
        found = importlib.util.find_spec(tracker.package)
        if not (found and found.origin):  # A folder of that name has no origin.
            raise errors.UserError(
                f"Logging to {tracker.title} needs {tracker.package}. In the clone, run: "
                f"pip install '.[{tracker.package}]'"
            )
        if tracker.package in packages:
            raise errors.UserError(f"Runner.callbacks has {tracker.title} twice.")
        packages.add(tracker.package)
        tracker.check()


@contextlib.contextmanager
def closing(callbacks: Iterable[Any]) -> Iterator[None]:
    """Goes around training, to tell the trackers how it ended."""
    status = tracker_process.KILLED
    try:
        yield
        status = tracker_process.FINISHED
    except Exception:
        status = tracker_process.FAILED
        raise
    finally:
        with contextlib.ExitStack() as stack:
            for tracker in _trackers(callbacks):
                stack.callback(tracker.close, status)


def catch_up(callbacks: Sequence[Any], run: "Run") -> None:
    """Sends the trackers whatever they lack of a run that has finished."""
    with closing(callbacks):
        for tracker in _trackers(callbacks):
            tracker.on_start(run)


class _Sender:
    """A tracker's process, and threads that do all the waiting for it."""

    def __init__(self, title: str, log: Path) -> None:
        self._title = title
        self._log = log
        self._lines = queue.SimpleQueue[str | None]()
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                _COMMAND,
                env=_VARIABLES | os.environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                text=True,
                start_new_session=True,  # Out of reach of the signals that stop a run.
            )
        self._is_given_up = False
        self._listener = threading.Thread(
            target=self._listen, args=(self._process.stdout,), daemon=True
        )
        self._listener.start()
        threading.Thread(
            target=self._write, args=(self._process.stdin,), daemon=True
        ).start()

    def send(self, message: dict[str, Any]) -> None:
        if self._listener.is_alive():
            self._lines.put(json.dumps(message) + "\n")

    def close(self, status: str, timeout: float) -> None:
        self.send({"status": status})
        self._lines.put(None)
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            _log.warning(
                "%s did not finish within its timeout of %g seconds, and may lack some of "
                "this run. Run the same command again to send the rest.",
                self._title,
                timeout,
            )
        finally:
            if self._process.poll() is None:
                self._is_given_up = True
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
        self._listener.join(timeout=5)

    def _write(self, pipe: IO[str]) -> None:
        with contextlib.suppress(OSError), pipe:  # `_listen` reports a process's death.
            while line := self._lines.get():
                pipe.write(line)
                pipe.flush()

    def _listen(self, pipe: IO[str]) -> None:
        with pipe:
            for level, text in _answers(pipe):
                _log.log(level, "%s %s", self._title, text)
        if self._process.wait() and not self._is_given_up:
            _log.warning(
                "%s's process ended with exit code %d, and training goes on. See %s.",
                self._title,
                self._process.returncode,
                self._log,
            )


def _answers(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yields the level and the text of each message from a tracker's process."""
    for line in lines:
        with contextlib.suppress(ValueError, TypeError):  # Python's start-up may print.
            level, text = json.loads(line)
            yield level, redaction.redact("", text)


def _mlflow_address(given: str | None) -> str:
    """Returns the store's address. A path names a database, or else a folder."""
    address = given or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if re.match(r"[\w+]+:|databricks$", address):
        return address
    path = Path(address).expanduser().absolute()
    is_database = path.is_file() or path.suffix in (".db", ".sqlite", ".sqlite3")
    return f"sqlite:///{path}" if is_database else str(path)


def _trackers(callbacks: Iterable[Any]) -> list[Tracker]:
    return [callback for callback in callbacks if isinstance(callback, Tracker)]


def _message(table: str, row: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a row's numbers, under the names that TensorBoard shows."""
    values = {}
    for name, value in row.items():
        with contextlib.suppress(TypeError, ValueError):
            if name != "step":
                values[f"{TAG_PREFIXES[table]}/{name}"] = float(value)
    return {"table": table, "step": int(row["step"]), "values": values}


def _default_name(folder: Path) -> str:
    """Its last part alone, such as 'seed-0', would not tell a sweep's runs apart."""
    here = Path.cwd()
    return str(folder.relative_to(here) if here in folder.parents else folder)


def _fingerprint(settings: Mapping[str, Any]) -> str:
    """Returns a hash of the settings that shape learning."""
    shaping = {
        name: value
        for name, value in settings.items()
        if not name.startswith("Runner.")
        or name.removeprefix("Runner.") in _SHAPING_ON_RUNNER
    }
    return hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()
