"""The process that calls a tracker's library. It imports nothing of this package.

It reads lines of JSON: how to start, then rows, and last how the run ended. It answers
with lines for the trainer's log. If the trainer dies, it sends what it has, and ends.
"""

import contextlib
import hashlib
import json
import logging
import os
import queue
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

FINISHED = "FINISHED"
FAILED = "FAILED"
KILLED = "KILLED"

_FORMAT = 1
_DEFAULT_PROJECT = "tfagents-lite"
_RETRY_SECONDS = 15
_ROWS_PER_CALL = 50

Message = dict[str, Any]


class _Record:
    """Which tracked run a run folder has. It is on disk before the tracker hears of it."""

    def __init__(self, start: Message, voice: "_Voice") -> None:
        self._path = Path(start["folder"], f"{start['package']}.json")
        saved = self._read(voice)
        # A run with no checkpoint may start again under other settings, as another run.
        if not saved or (
            not start["step"] and saved["settings"] != start["fingerprint"]
        ):
            saved = {"id": uuid.uuid4().hex, "sent": {}}
        self.id: str = saved["id"]
        self.sent: dict[str, Any] = saved["sent"]
        self._fingerprint = start["fingerprint"]
        self.save()

    def save(self) -> None:
        content = {
            "format": _FORMAT,
            "id": self.id,
            "settings": self._fingerprint,
            "sent": self.sent,
        }
        partial = self._path.with_name(f".{self._path.name}.partial")
        with partial.open("w") as file:
            json.dump(content, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)

    def _read(self, voice: "_Voice") -> dict[str, Any] | None:
        try:
            saved = json.loads(self._path.read_text(encoding="utf-8-sig"))
            if saved["format"] > _FORMAT:
                raise RuntimeError(f"{self._path} is from a newer tfagents-lite.")
            return {name: saved[name] for name in ("id", "settings", "sent")}
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            voice.warn(f"gets a new tracked run, as {self._path} is damaged.")
            return None


class _MLflow:
    """The tracked run carries the record's id, and the last steps that it has, as tags."""

    _ID_TAG = "tfagents_lite.id"
    _SENT_TAG = "tfagents_lite.sent"

    def __init__(self, start: Message, record: _Record) -> None:
        import mlflow

        self._entities = mlflow.entities
        options = start["options"]
        with _store_lock(options["tracking_uri"] or mlflow.get_tracking_uri()):
            client: Any = mlflow.MlflowClient(options["tracking_uri"])
        self._client = client
        experiment = self._experiment(options["experiment"])
        found = client.search_runs(
            [experiment], f"tags.`{self._ID_TAG}` = '{record.id}'"
        )
        if found:
            run = found[0]
            client.update_run(run.info.run_id, "RUNNING", start["name"])
        else:
            tags = {self._ID_TAG: record.id}
            run = client.create_run(experiment, tags=tags, run_name=start["name"])
        self._id = run.info.run_id
        self.sent = json.loads(run.data.tags.get(self._SENT_TAG, "{}"))
        self.place = f"run {self._id}"
        self._log_settings(start["settings"], options["tags"], run.data)

    def log(self, rows: list[Message], sent: dict[str, int]) -> None:
        metrics = [
            self._entities.Metric(_mlflow_key(name), value, row["time"], row["step"])
            for row in rows
            for name, value in row["values"].items()
        ]
        self._client.log_batch(self._id, metrics, synchronous=True)
        self._client.set_tag(self._id, self._SENT_TAG, json.dumps(sent), True)

    def end(self, status: str) -> None:
        self._client.set_terminated(self._id, status)

    def _experiment(self, name: str | None) -> str:
        # `mlflow.set_experiment` leaves its choice in these variables.
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if not name and os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return os.environ["MLFLOW_EXPERIMENT_ID"]
        name = name or _DEFAULT_PROJECT
        if not self._client.get_experiment_by_name(name):
            try:
                return self._client.create_experiment(name)
            except Exception:
                # Another run of a sweep may have made it meanwhile.
                if not self._client.get_experiment_by_name(name):
                    raise
        return self._client.get_experiment_by_name(name).experiment_id

    def _log_settings(self, settings: Message, tags: Message, stored: Any) -> None:
        """A parameter cannot change, so a value that a resume has changed becomes a tag."""
        params = []
        tags = dict(tags)
        for name, value in settings.items():
            key = _mlflow_key(name)
            text = str(value)[:6000]  # MLflow's limit.
            if key not in stored.params:
                params.append(self._entities.Param(key, text))
            elif text != stored.tags.get(f"changed/{key}", stored.params[key]):
                tags[f"changed/{key}"] = text
        run_tags = [self._entities.RunTag(_mlflow_key(k), v) for k, v in tags.items()]
        self._client.log_batch(self._id, params=params, tags=run_tags, synchronous=True)


def _store_lock(uri: str) -> filelock.BaseFileLock:
    """A new database's first client makes its tables, and two at once fail."""
    store = hashlib.sha256(uri.encode()).hexdigest()[:16]
    name = f"tfagents-lite-{os.getuid()}-mlflow-{store}.lock"
    return filelock.FileLock(Path(tempfile.gettempdir(), name))


def _mlflow_key(name: str) -> str:
    """MLflow takes few characters in a name, and only a name that is a plain path."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:240].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


class _WandB:
    """The record holds the last steps that were sent: offline, there is nobody to ask.

    W&B's own step must rise with each row, so it counts rows, and charts use `step`.
    """

    def __init__(self, start: Message, record: _Record) -> None:
        import wandb

        options = dict(start["options"])
        project = options.pop("project") or os.environ.get("WANDB_PROJECT")
        self._run = run = wandb.init(
            project=project or _DEFAULT_PROJECT,
            id=record.id,
            resume="allow",
            name=start["name"],
            dir=start["folder"],
            config=start["settings"],
            allow_val_change=True,
            save_code=False,
            settings=wandb.Settings(console="off"),
            **{name: value for name, value in options.items() if value},
        )
        run.define_metric("*", step_metric="step")
        self._record = record
        progress: dict[str, Any] = {"rows": 0, "steps": {}}
        if not run.disabled:
            place = f"{options['entity'] or ''}/{run.project}"
            progress = record.sent.setdefault(place, progress)
            progress["rows"] = max(progress["rows"], run.step)
        self._progress = progress
        self.sent = dict(self._progress["steps"])
        self.place = f"run {record.id}" if run.offline or run.disabled else run.url

    def log(self, rows: list[Message], sent: dict[str, int]) -> None:
        progress = self._progress
        for row in rows:
            values = {"step": row["step"], **row["values"]}
            self._run.log(values, step=progress["rows"], commit=True)
            progress["rows"] += 1
        progress["steps"] = dict(sent)
        self._record.save()

    def end(self, status: str) -> None:
        self._run.finish(exit_code=0 if status == FINISHED else 1)


class _Voice:
    """Speaks to the trainer. What the libraries print goes to the log file instead."""

    def __init__(self) -> None:
        self._pipe = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def say(self, text: str, level: int = logging.INFO) -> None:
        with contextlib.suppress(OSError):  # The trainer has died.
            os.write(self._pipe, f"{json.dumps([level, text])}\n".encode())

    def warn(self, text: str) -> None:
        self.say(text, logging.WARNING)


class _Courier:
    """Holds rows until the tracker has taken them, and leaves out those that it has."""

    def __init__(self, start: Message, voice: _Voice) -> None:
        self.rows: list[Message] = []
        self._start = start
        self._voice = voice
        self._tracker: _MLflow | _WandB | None = None
        self._is_failing = False

    def deliver(self, status: str | None) -> bool:
        """Returns whether it worked. A `status` ends the tracked run."""
        try:
            with self._noting_silence():
                tracker = self._tracker = self._tracker or self._open()
            self._send_rows(tracker)
            if status:
                tracker.end(status)
        except Exception as error:
            self._report(error, is_last=bool(status))
            return False
        if self._is_failing:
            self._voice.say("works again, and has every row.")
        self._is_failing = False
        return True

    def _open(self) -> _MLflow | _WandB:
        kind = _MLflow if self._start["package"] == "mlflow" else _WandB
        tracker = kind(self._start, _Record(self._start, self._voice))
        self._voice.say(f"tracks this as {tracker.place}.")
        return tracker

    def _send_rows(self, tracker: _MLflow | _WandB) -> None:
        self.rows = [
            row for row in self.rows if row["step"] > tracker.sent.get(row["table"], -1)
        ]
        while batch := self.rows[:_ROWS_PER_CALL]:
            sent = tracker.sent | {row["table"]: row["step"] for row in batch}
            with self._noting_silence():
                tracker.log(batch, sent)
            tracker.sent = sent
            del self.rows[:_ROWS_PER_CALL]

    @contextlib.contextmanager
    def _noting_silence(self) -> Iterator[None]:
        timer = threading.Timer(self._start["timeout"], self._report_silence)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _report_silence(self) -> None:
        if not self._is_failing:
            seconds = self._start["timeout"]
            self._voice.warn(
                f"has not answered in {seconds:g} seconds. Training goes on."
            )
        self._is_failing = True

    def _report(self, error: Exception, is_last: bool) -> None:
        if self._is_failing and not is_last:
            return
        self._is_failing = True
        traceback.print_exception(error)
        outlook = "Training goes on, and its rows are sent once it works."
        if is_last:
            outlook = "It may lack some of this run. The run folder is complete."
        cause = str(error).strip()[:500]
        self._voice.warn(f"failed ({type(error).__name__}: {cause}). {outlook}")


def _read_messages(inbox: "queue.SimpleQueue[Message]", timeout: float) -> None:
    """Passes messages on. Once the trainer has gone, it sees that this process ends."""
    ending = {"status": KILLED}
    for line in sys.stdin:
        if not line.endswith("\n"):
            break
        message = json.loads(line)
        if "status" in message:
            ending = message
            break
        inbox.put({**message, "time": int(time.time() * 1000)})
    inbox.put(ending)
    time.sleep(timeout + 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    voice = _Voice()
    start = json.loads(sys.stdin.readline())
    inbox = queue.SimpleQueue[Message]()
    threading.Thread(
        target=_read_messages, args=(inbox, start["timeout"]), daemon=True
    ).start()
    courier = _Courier(start, voice)
    status = None
    # The process of a start that was killed may still be sending.
    with filelock.FileLock(Path(start["folder"], f"{start['package']}.lock")):
        works = courier.deliver(None)
        while not status:
            retry_at = None if works else time.monotonic() + _RETRY_SECONDS
            status = _receive(inbox, courier.rows, retry_at)
            works = courier.deliver(status)


def _receive(
    inbox: "queue.SimpleQueue[Message]", rows: list[Message], until: float | None
) -> str | None:
    """Adds to `rows` until that time, or else all that have come. Returns any status."""
    with contextlib.suppress(queue.Empty):
        while True:
            wait = None if until is None else max(until - time.monotonic(), 0)
            message = inbox.get(timeout=wait)
            if "status" in message:
                return message["status"]
            rows.append(message)
            until = until or time.monotonic()
    return None


if __name__ == "__main__":
    main()
