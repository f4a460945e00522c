"""A run folder is the user's: a run changes only what it wrote, and loses no result."""

import csv
import io
import json
import os
import shutil
import time

import numpy as np
import pytest
from support import QUICK_DQN, TESTS, StopAt, assert_same_run, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.experiment import checkpoints

BINDINGS = [
    *QUICK_DQN,
    "Runner.debug = True",  # Nothing to compile.
    "DQNAgent.min_replay_history = 10",
    "Runner.log_period = 10",
    "Runner.checkpoint_period = 10",
    "Runner.eval_period = 10",
    "Runner.eval_episodes = 1",
]
NEWEST = "checkpoints/step-000000000020"


def train(folder, *bindings, steps=40, callbacks=()):
    """Plays 13 episodes of 3 steps."""
    return tfagents_lite.train(
        folder,
        "dqn_cartpole",
        [*BINDINGS, *bindings],
        env="toys:Counter-v0",
        steps=steps,
        callbacks=list(callbacks),
    )


class Crash:
    def __init__(self, step):
        self.step = step

    def on_metrics(self, metrics):
        if metrics["step"] >= self.step:
            raise ZeroDivisionError


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    train(root / "whole")
    train(root / "stopped", callbacks=[StopAt(20)])
    return root


@pytest.fixture
def stopped(originals, tmp_path):
    return shutil.copytree(originals / "stopped", tmp_path / "run [1]")


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def assert_refused(folder, message, command=train):
    before = contents(folder)
    with pytest.raises(UserError, match=message):
        command(folder)
    assert contents(folder) == before


def delete_checkpoints(folder, pattern="checkpoints/step-*"):
    for path in folder.glob(pattern):
        shutil.rmtree(path)


def as_first_release_wrote_it(folder):
    record = json.loads((folder / "run.json").read_text())
    record.pop("checkpointed", None)
    record["format"] = 1
    (folder / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("run", ["whole", "stopped"])
@pytest.mark.parametrize("pattern", ["checkpoints/step-*", "checkpoints"])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_run_whose_checkpoints_were_deleted_is_refused(
    originals, tmp_path, run, pattern, first_release
):
    folder = shutil.copytree(originals / run, tmp_path / run)
    if first_release:
        as_first_release_wrote_it(folder)
    delete_checkpoints(folder, pattern)
    assert_refused(folder, "its checkpoints are missing")


@pytest.mark.parametrize("name", ["dqn", "ppo", "bc"])
def test_a_stored_run_whose_checkpoints_were_deleted_is_refused(name, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/format_1" / name, tmp_path / name)
    delete_checkpoints(folder)
    assert_refused(folder, "its checkpoints are missing", tfagents_lite.train)


@pytest.mark.parametrize(("period", "crash_step"), [(20, 10), (20, 20), (0, 40)])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_run_that_died_before_its_first_checkpoint_starts_again(
    originals, tmp_path, period, crash_step, first_release
):
    binding = f"Runner.checkpoint_period = {period}"
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, binding, callbacks=[Crash(crash_step)])
    if first_release:
        as_first_release_wrote_it(tmp_path)
    train(tmp_path, binding)
    assert_same_run(originals / "whole", tmp_path)


def test_a_run_whose_length_is_a_numpy_integer_extends_and_is_guarded(tmp_path):
    train(tmp_path, "Runner.save_replay = False", steps=np.int64(5))
    as_first_release_wrote_it(shutil.copytree(tmp_path, tmp_path / "copy"))
    assert train(tmp_path, "Runner.save_replay = False", steps=np.int64(10)) == 10
    delete_checkpoints(tmp_path / "copy")
    assert_refused(tmp_path / "copy", "its checkpoints are missing")


def test_the_users_files_are_left_alone_and_ignored(originals, stopped):
    shutil.copytree(stopped / NEWEST, stopped / f"{NEWEST}.bak")
    shutil.copytree(stopped / NEWEST, stopped / "checkpoints/step-999")
    before = set(contents(stopped / f"{NEWEST}.bak"))
    before |= set(contents(stopped / "checkpoints/step-999"))
    for name in (
        "notes.txt",
        "checkpoints/step-notes.txt",
        f"{NEWEST}/notes.txt",
        "checkpoints/step-000000000030/notes.txt",
        "checkpoints/replay/notes/notes.txt",
        "checkpoints/replay/step-000000000010-00000 copy.npz",
        "checkpoints/weights/step-best.npz",
        "tensorboard/notes.txt",
        "tensorboard/mine/events.out.tfevents.1700000000.host.1.0",
        "tensorboard/events.out.tfevents.1700000000.host.1.0",
    ):
        (stopped / name).parent.mkdir(parents=True, exist_ok=True)
        (stopped / name).write_text("mine")
        before.add(stopped / name)
    theirs = {path: path.read_bytes() for path in before}
    assert tfagents_lite.evaluate(stopped, episodes=1)["step"] == 20
    train(stopped)
    assert {path: path.read_bytes() for path in theirs} == theirs
    assert_same_run(originals / "whole", stopped)
    assert [path.name[-2:] for path in checkpoints.saved_steps(stopped)] == ["40", "30"]
    assert checkpoints.read_weights(stopped, 30)["step"] == 30


def test_a_chunk_that_a_kill_left_half_written_is_deleted(stopped):
    half = stopped / "checkpoints/replay/.step-000000000025-00000.npz.partial"
    half.write_text("half")
    train(stopped)
    assert not half.exists()


def test_a_checkpoint_that_was_set_aside_is_never_replaced(stopped):
    earlier = stopped / "checkpoints/damaged-step-000000000020/state.npz"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    (stopped / NEWEST / "state.npz").write_text("later")
    train(stopped)
    aside = stopped.glob("checkpoints/damaged-*/state.npz")
    assert sorted(path.read_text() for path in aside) == ["earlier", "later"]


def test_only_the_first_releases_own_event_file_is_replaced(stopped):
    as_first_release_wrote_it(stopped)
    (ours,) = (stopped / "tensorboard").iterdir()
    now = int(time.time())
    ours = ours.rename(ours.with_name(f"events.out.tfevents.{now}.host.7.0"))
    theirs = [
        ours.with_name(f"events.out.tfevents.{at}.host.7.1")
        for at in (now - 9999, now + 9)
    ]
    for path in theirs:
        path.touch()
    train(stopped)
    assert all(path.exists() for path in theirs) and not ours.exists()
    events = EventAccumulator(str(stopped / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("eval/episodes")] == [10, 20, 30, 40]


def save_by_rename(path, content):
    path.with_suffix(".tmp").write_bytes(content)
    os.replace(path.with_suffix(".tmp"), path)


@pytest.mark.parametrize(
    ("save", "kept"),
    [
        (save_by_rename, False),
        (lambda path, content: path.write_bytes(content), False),
        (lambda path, content: path.unlink(), False),
        (lambda path, content: save_by_rename(path, content + b"my note"), True),
        (lambda path, content: path.write_bytes(content.replace(b",", b";")), True),
    ],
    ids=["renamed", "in place", "deleted", "with a note", "semicolons"],
)
def test_an_editor_that_saves_a_log_during_training_loses_no_row(
    originals, tmp_path, save, kept
):
    path = tmp_path / "episodes.csv"

    class Editor:
        def on_episode(self, episode):
            if episode["step"] == 6:
                self.opened = path.read_bytes()
            if episode["step"] == 15:
                save(path, self.opened)

    train(tmp_path, callbacks=[Editor()])
    assert len(rows(tmp_path)) == 13
    assert rows(tmp_path) == rows(originals / "whole")
    assert (tmp_path / "episodes.edited-1.csv").exists() == kept


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


def backwards(text):
    header, *lines = text.splitlines(keepends=True)
    return "".join([header, *reversed(lines)])


@pytest.mark.parametrize(
    "resave",
    [
        semicolons,
        backwards,
        lambda text: "\ufeffMy run\r\n\r\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", "\t").replace("step", "Step", 1),
        lambda text: text + "2",
        lambda text: text + "\0" * 50,
    ],
    ids=["semicolons", "sorted", "title", "tabs", "half a row", "power cut"],
)
def test_logs_that_were_saved_again_resume_as_clean_ones(originals, stopped, resave):
    for path in list(stopped.glob("*.csv")):
        path.write_bytes(resave(path.read_text()).encode())
    train(stopped)
    assert_same_run(originals / "whole", stopped)


def test_a_column_of_text_stays(originals, stopped):
    path = stopped / "evaluations.csv"
    lines = list(csv.reader(io.StringIO(path.read_text())))
    notes = ["My notes", "good, 1.5 é", ""]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([*line, note] for line, note in zip(lines, notes))
    train(stopped)
    found = rows(stopped, "evaluations")
    assert [row.pop("My notes") for row in found] == ["good, 1.5 é", "", "", ""]
    assert found == rows(originals / "whole", "evaluations")


@pytest.mark.parametrize(
    ("resave", "message"),
    [
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text.replace("seconds", "time", 1).encode(), "column 'seconds'"),
        (lambda text: f"{text}Total,1,2,3,4,5,6,7,8,9\n".encode(), "step is 'Total'"),
    ],
    ids=["UTF-16", "column", "total"],
)
def test_a_log_that_cannot_be_read_is_refused_before_anything_changes(
    stopped, resave, message
):
    with pytest.raises(ZeroDivisionError):  # Leaves rows for a resume to drop.
        train(stopped, callbacks=[Crash(30)])
    (stopped / NEWEST / "state.npz").write_text("damaged")
    path = stopped / "metrics.csv"
    path.write_bytes(resave(path.read_text()))
    assert_refused(stopped, f"metrics.csv.*{message}")


def test_a_resume_mends_a_log_that_was_cut_in_a_row(originals, stopped, caplog):
    path = stopped / "episodes.csv"
    path.write_bytes(path.read_bytes()[:-8])
    train(stopped)
    assert "has lost 1 of its 6 rows" in caplog.text
    whole = rows(originals / "whole")
    assert rows(stopped) == whole[:5] + whole[6:]


def test_a_finished_run_refuses_a_change_that_it_would_never_use(tmp_path):
    train(tmp_path, steps=10)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"has finished.*\n  DQNAgent.batch_size: "):
        train(tmp_path, "DQNAgent.batch_size = 3", steps=10)
    assert train(tmp_path, "Runner.log_period = 7", steps=10) == 10
    assert contents(tmp_path) == before


@pytest.mark.parametrize("callbacks", [[], [StopAt(60)]], ids=["finished", "stopped"])
def test_asking_for_fewer_steps_than_a_run_has_changes_nothing(
    tmp_path, callbacks, caplog
):
    bindings = ["DQNAgent.replay_scheme = 'prioritized'", "Runner.eval_period = 0"]
    train(tmp_path, *bindings, steps=10)
    reached = train(tmp_path, *bindings, steps=70, callbacks=callbacks)
    before = contents(tmp_path)
    assert train(tmp_path, *bindings, steps=10) == reached
    assert f"at step {reached} already" in caplog.text
    assert contents(tmp_path) == before


def test_logs_that_an_older_checkpoint_winds_back_are_kept(tmp_path):
    run = tmp_path / "run"
    train(run, steps=10)
    backup = shutil.copytree(run / "checkpoints", tmp_path / "backup")
    train(run)
    whole = (run / "episodes.csv").read_text()
    assert (
        tfagents_lite.evaluate(run, checkpoint=backup / "step-000000000010")["step"]
        == 10
    )
    shutil.rmtree(run / "checkpoints")
    backup.rename(run / "checkpoints")
    train(run, steps=20)
    assert len(rows(run)) == 6
    assert (run / "episodes.edited-1.csv").read_text() == whole


def test_another_seeds_checkpoint_is_refused(tmp_path):
    train(tmp_path / "ours", steps=10)
    train(tmp_path / "theirs", "Runner.seed = 1", steps=10)
    shutil.copytree(
        tmp_path / "theirs/checkpoints",
        tmp_path / "ours/checkpoints",
        dirs_exist_ok=True,
    )
    with pytest.raises(UserError, match="from a run with seed 1"):
        train(tmp_path / "ours")
