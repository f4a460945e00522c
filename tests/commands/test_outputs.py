"""What `export`, `play` and `record` write arrives whole, or leaves nothing behind."""

import importlib
import os
import signal
import sys

import pytest
from support import files_of_at_most, run
from untrained import make_run

import tfagents_lite
from tfagents_lite import UserError

WRITERS = {
    "savedmodel": lambda run, out: tfagents_lite.export(run, out=out),
    "litert": lambda run, out: tfagents_lite.export(run, out=out, format="litert"),
    "onnx": lambda run, out: tfagents_lite.export(run, out=out, format="onnx"),
    "dataset": lambda run, out: tfagents_lite.record(run, dataset=out, episodes=2),
    "a.gif": lambda run, out: tfagents_lite.play(run, video=out),
    "a.mp4": lambda run, out: tfagents_lite.play(run, video=out),
}
FOLDERS = {
    "onnx": "protocol.json",
    "dataset": "data",
}  # Each with a name that it holds.

# Runs the command line, and sends itself SIGTERM once it has made a hidden folder.
TERMINATED = """
import glob, signal, sys
from tfagents_lite.commands import cli

def terminate(event, arguments):
    if event == "open" and glob.glob(".*"):
        signal.raise_signal(signal.SIGTERM)

sys.addaudithook(terminate)
cli.main()
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("trained"), "dqn", "CartPole-v1")


def test_the_limit_on_files_breaks_no_module_that_is_imported_under_it(
    tmp_path, monkeypatch
):
    for name in ("imported_here", "imported_by_a_child"):
        (tmp_path / f"{name}.py").write_text(f"TEXT = {'x' * 2000!r}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with files_of_at_most(1000):
        importlib.import_module("imported_here")
        run([sys.executable, "-c", "import imported_by_a_child"], cwd=tmp_path)
    again = [sys.executable, "-c", "import imported_here, imported_by_a_child"]
    assert run(again, cwd=tmp_path).stderr == ""


@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_fails_is_explained_and_leaves_nothing(trained, name, tmp_path):
    with pytest.raises(UserError, match=f"Could not write .*new/{name}: "):
        with files_of_at_most(1000):
            WRITERS[name](trained, tmp_path / "new" / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", FOLDERS)
def test_the_working_directory_can_take_the_output(
    trained, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    WRITERS[name](trained, ".")
    assert FOLDERS[name] in os.listdir()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("name", FOLDERS)
def test_a_link_to_an_empty_or_new_folder_is_followed(trained, name, exists, tmp_path):
    if exists:
        (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    WRITERS[name](trained, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert FOLDERS[name] in os.listdir(tmp_path / "real")


def test_a_video_is_written_through_a_link(trained, tmp_path):
    (tmp_path / "link.gif").symlink_to("real")
    tfagents_lite.play(trained, video=tmp_path / "link.gif")
    assert (tmp_path / "real").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("name", "out", "message"),
    [
        ("a.gif", "folder.gif", "is a folder"),
        ("a.gif", "file/a.gif", "Could not write"),
        ("onnx", "file/policy", "Could not write"),
    ],
)
def test_a_place_that_cannot_take_it_is_refused(trained, name, out, message, tmp_path):
    (tmp_path / "folder.gif").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=message):
        WRITERS[name](trained, tmp_path / out)
    assert sorted(os.listdir(tmp_path)) == ["file", "folder.gif"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "--out=policy"),
        ("play", "--video=a.gif"),
        ("record", "--dataset=./games"),
    ],
)
def test_sigterm_leaves_no_hidden_folder(trained, arguments, tmp_path):
    command = [sys.executable, "-c", TERMINATED, *arguments, f"--base_dir={trained}"]
    assert run(command, cwd=tmp_path).returncode == -signal.SIGTERM
    assert not os.listdir(tmp_path)


def test_no_room_for_a_temporary_file_is_explained(trained, tmp_path):
    command = [sys.executable, "-m", "tfagents_lite", "export", "--out=policy"]
    with files_of_at_most(0):
        result = run([*command, f"--base_dir={trained}"], cwd=tmp_path)
    assert result.stderr.startswith("Error: Could not write a temporary file.")
