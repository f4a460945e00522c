"""Whichever write fails, the message is clear and the same command finishes the run."""

import errno
import io
import os
import re
import shutil
from pathlib import Path

import pytest
from support import QUICK_DQN, StopAt, assert_same_run, files_of_at_most
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfagents_lite
from tfagents_lite import UserError

BINDINGS = [
    *QUICK_DQN,
    "Runner.debug = True",  # Nothing to compile.
    "DQNAgent.min_replay_history = 4",
    "DQNAgent.update_period = 12",
    "DQNAgent.replay_capacity = 6",  # Old chunks are deleted.
    "Runner.log_period = 4",
    "Runner.checkpoint_period = 4",
    "Runner.keep_weights_period = 8",
    "Runner.eval_period = 8",
    "Runner.eval_episodes = 1",
    "make_env.kwargs = {'spread': 9}",
]


def train(folder, **options):
    return tfagents_lite.train(
        folder, "dqn_cartpole", BINDINGS, env="toys:Counter-v0", steps=16, **options
    )


class Disk:
    """Lists every change under `root`, and fails those that `fails(index)` picks."""

    def __init__(self, patch, root, fails=lambda index: False, code=errno.ENOSPC):
        self.changes = []
        self.root = root
        self.fails = fails
        self.code = code
        self.watch(patch, "mkdir", lambda path, *_: not os.path.exists(path))
        self.watch(patch, "unlink", os.path.exists)
        self.watch(patch, "replace", lambda *_: True)
        self.watch(patch, "open", lambda _, flags, *mode: flags & os.O_CREAT)
        real_open = io.open
        real_fsync = os.fsync

        def open_file(path, mode="r", *arguments, **options):
            if mode not in ("wb", "ab") or not self.holds(path):
                return real_open(path, mode, *arguments, **options)
            self.change("open", path)
            return File(self, path, mode)

        def fsync(_):
            self.change("fsync", root)
            real_fsync(_)

        patch.setattr(io, "open", open_file)
        patch.setattr(os, "fsync", fsync)

    def watch(self, patch, name, changes_something):
        real = getattr(os, name)

        def call(path, *arguments, **options):
            if self.holds(path) and changes_something(path, *arguments):
                self.change(name, path)
            return real(path, *arguments, **options)

        patch.setattr(os, name, call)

    def holds(self, path):
        return str(path).startswith(str(self.root))

    def change(self, operation, path):
        self.changes.append(f"{operation} {Path(path).relative_to(self.root)}")
        if self.fails(len(self.changes) - 1):
            raise OSError(self.code, os.strerror(self.code))


class File(io.FileIO):
    """A write that fails leaves half of its bytes behind."""

    def __init__(self, disk, path, mode):
        super().__init__(path, mode)
        self.disk = disk

    def write(self, content):
        half = len(content) // 2
        super().write(content[:half])
        self.disk.change("write", self.name)
        return half + super().write(content[half:])


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    train(root / "whole")
    train(root / "stopped", callbacks=[StopAt(8)])
    return root


def prepare(originals, folder, resumes):
    if resumes:
        shutil.copytree(originals / "stopped", folder)
    return folder


def list_changes(originals, folder, resumes):
    prepare(originals, folder, resumes)
    with pytest.MonkeyPatch.context() as patch:
        disk = Disk(patch, folder)
        train(folder, callbacks=[])
    return disk.changes


def fail_and_finish(originals, folder, resumes, fails, code=errno.ENOSPC):
    prepare(originals, folder, resumes)
    with pytest.MonkeyPatch.context() as patch:
        Disk(patch, folder, fails, code)
        with pytest.raises(UserError, match=f"Could not write.*{os.strerror(code)}"):
            train(folder, callbacks=[])
    assert train(folder, callbacks=[]) == 16
    assert_same_run(originals / "whole", folder)
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("train/episodes")] == [4, 8, 12, 16]


@pytest.mark.parametrize(
    ("resumes", "change"),
    [
        (False, r"mkdir \."),
        (False, r"write \.run\.json"),
        (False, r"replace \.config\.gin"),
        (False, r"write episodes\.csv"),
        (False, r"write checkpoints/replay/"),
        (True, r"fsync"),
        (True, r"write tensorboard/"),
        (True, r"replace checkpoints/\.partial$"),
    ],
)
def test_a_failed_write_is_explained_and_the_same_command_finishes(
    originals, tmp_path, resumes, change
):
    changes = list_changes(originals, tmp_path / "listed", resumes)
    index = next(i for i, text in enumerate(changes) if re.match(change, text))
    fail_and_finish(originals, tmp_path / "run", resumes, index.__eq__)


@pytest.mark.slow
@pytest.mark.parametrize("resumes", [False, True])
def test_every_write_can_fail_in_turn(originals, tmp_path, resumes):
    for index, change in enumerate(list_changes(originals, tmp_path / "all", resumes)):
        print(index, change)
        fail_and_finish(originals, tmp_path / str(index), resumes, index.__eq__)


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES])
def test_a_folder_that_cannot_be_written_is_explained(
    originals, tmp_path, resumes, code
):
    fail_and_finish(originals, tmp_path / "run", resumes, lambda _: True, code)


def test_a_real_limit_on_file_size_is_explained(originals, tmp_path):
    with pytest.raises(UserError, match="Could not write.*File too large"):
        with files_of_at_most(100):
            train(tmp_path)
    train(tmp_path)
    assert_same_run(originals / "whole", tmp_path)


def test_a_first_start_that_an_earlier_release_failed_is_taken_up(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    assert train(tmp_path) == 16
