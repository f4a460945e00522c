"""The command line. It imports TensorFlow only once a command needs it."""

import contextlib
import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from tfagents_lite import errors, presets, startup
from tfagents_lite.config import files, import_guard
from tfagents_lite.settings import redaction

_FLAGS: dict[str, tuple[Callable[..., Any], str]] = {
    "base_dir": (flags.DEFINE_string, "The folder of the run, sweep or tune."),
    "gin_files": (flags.DEFINE_multi_string, "A gin file or a preset. Later ones win."),
    "gin_bindings": (
        flags.DEFINE_multi_string,
        "A binding, as in 'DQNAgent.gamma=0.9'.",
    ),
    "env": (
        flags.DEFINE_string,
        "A Gymnasium id, as in ALE/Pong-v5 or my_module:MyEnv-v0.",
    ),
    "steps": (
        flags.DEFINE_integer,
        "Agent steps to train for, summed over environments.",
    ),
    "seed": (flags.DEFINE_integer, "Fixes every random choice (default 0)."),
    "gamma": (flags.DEFINE_float, "The discount (default the agent's, or 0.99)."),
    "episodes": (flags.DEFINE_integer, "How many episodes to play."),
    "checkpoint": (
        flags.DEFINE_string,
        "Which weights: last (default), best, a step, or the path of a copy.",
    ),
    "video": (
        flags.DEFINE_string,
        "A .gif or .mp4 file to write, instead of a window.",
    ),
    "dataset": (
        flags.DEFINE_string,
        "Logs to learn from: a table, an .npz file, a run or a Minari dataset. For record, the new one's id or folder.",
    ),
    "out": (
        flags.DEFINE_string,
        "For export, a new folder; for report, an .html file (report.html).",
    ),
    "format": (flags.DEFINE_string, "savedmodel (default), litert or onnx."),
    "reference": (
        flags.DEFINE_string,
        "Dopamine's results: a folder, an address, or 'dopamine' to download them.",
    ),
    "presets": (
        flags.DEFINE_list,
        "Presets or gin files to compare, as in dqn_atari,rainbow_atari+fast. Each is one "
        "value of an axis of the grid, and --gin_files are read after it.",
    ),
    "figures": (
        flags.DEFINE_string,
        "A folder in which to save each figure by itself, as PDF and as SVG.",
    ),
    "others": (
        flags.DEFINE_multi_string,
        "A CSV file of other people's final scores, with a row for each run, to compare "
        "with yours. Repeat the flag for more files.",
    ),
    "score_range": (
        flags.DEFINE_multi_string,
        "The returns that count as 0 and 1 on an environment, as in Hopper-v5=0:3500, or on "
        "all of them, as in 0:1000. Repeat the flag for more environments.",
    ),
    "envs": (flags.DEFINE_list, "Gymnasium ids, or atari57, atari100k or atari5."),
    "seeds": (flags.DEFINE_list, "The seeds, as in 0,1,2 (default 0)."),
    "vary": (
        flags.DEFINE_multi_string,
        "Values to try, as in DQNAgent.gamma=0.9,0.99.",
    ),
    "search": (
        flags.DEFINE_multi_string,
        "A setting to search: NAME=a,b,c, NAME=LOW:HIGH or NAME=log:LOW:HIGH.",
    ),
    "trials": (flags.DEFINE_integer, "How many configurations to try (default 20)."),
    "leaders": (
        flags.DEFINE_integer,
        "How many of the best to train again on fresh seeds (default 3).",
    ),
    "fresh_seeds": (
        flags.DEFINE_integer,
        "How many seeds each of those gets (default 3).",
    ),
    "plot": (
        flags.DEFINE_multi_string,
        "A column of metrics.csv or evaluations.csv to chart, as in loss.",
    ),
    "ray_address": (flags.DEFINE_string, "A Ray cluster; without one, this machine."),
    "cpus_per_run": (flags.DEFINE_integer, "Cores for each run (default 1)."),
    "gpus_per_run": (
        flags.DEFINE_float,
        "Its share of a GPU (default 1, if Ray has any).",
    ),
    "dry_run": (flags.DEFINE_bool, "Print each run's command and needs, and run none."),
}


class _Command(NamedTuple):
    summary: str
    required: str = ""
    optional: str = ""


_READS = "checkpoint gin_bindings"
_CONFIGURES = "gin_files gin_bindings env dataset steps seed"
_COMMANDS = {
    "check": _Command(
        "Try a run without writing anything, and say how long it will take.",
        optional=_CONFIGURES,
    ),
    "train": _Command(
        "Train, or resume a run.",
        "base_dir",
        _CONFIGURES,
    ),
    "eval": _Command(
        "Score a run's weights; prints one line of JSON.",
        "base_dir",
        f"episodes env seed {_READS}",
    ),
    "estimate": _Command(
        "Estimate a run's value from logs, with no environment; prints one line of JSON.",
        "base_dir dataset",
        f"gamma seed gin_files {_READS}",
    ),
    "play": _Command(
        "Show the agent in a window or a video.",
        "base_dir",
        f"episodes video env seed {_READS}",
    ),
    "record": _Command(
        "Write the agent's episodes as a Minari dataset.",
        "base_dir dataset",
        f"episodes env seed {_READS}",
    ),
    "export": _Command(
        "Write the policy as a SavedModel, for LiteRT or for ONNX.",
        "base_dir out",
        f"format {_READS}",
    ),
    "sweep": _Command(
        "Train over environments, seeds and settings, on Ray.",
        "base_dir",
        "presets gin_files gin_bindings envs dataset seeds vary steps ray_address cpus_per_run gpus_per_run dry_run",
    ),
    "tune": _Command(
        "Search for better settings, test them on fresh seeds, and write best.gin.",
        "base_dir search",
        "gin_files gin_bindings env dataset steps trials leaders fresh_seeds ray_address "
        "cpus_per_run gpus_per_run",
    ),
    "report": _Command(
        "Chart, score and rank the run, sweep or tune folders that follow it.",
        optional="out figures plot reference others score_range",
    ),
    "presets": _Command("List the presets."),
}
_HELP = {"help", "--help", "-h", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        _dispatch(arguments)
    except (errors.UserError, PermissionError, NotADirectoryError) as error:
        if any(
            re.search(r"Runner\.debug\s*=\s*True", argument) for argument in arguments
        ):
            raise
        sys.exit(f"Error: {redaction.redact('', errors.message(error))}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    if not arguments or arguments[0] in _HELP:
        print("Usage: tfagents-lite COMMAND [--flag=value ...]\n")
        _print_table({name: command.summary for name, command in _COMMANDS.items()})
        print("\n`tfagents-lite COMMAND --help` lists a command's flags.")
        return
    name, *rest = arguments
    if name not in _COMMANDS:
        raise errors.UserError(
            f"'{name}' is not a command.{errors.suggestion(name, _COMMANDS)} "
            f"The commands are {', '.join(_COMMANDS)}."
        )
    command = _COMMANDS[name]
    names = f"{command.required} {command.optional}".split()
    if _HELP & set(rest):
        print(f"tfagents-lite {name}: {command.summary}\n")
        _print_table({f"--{flag}": _FLAGS[flag][1] for flag in names})
        return
    values, folders = _parse_flags(name, names, rest)
    if name == "report":
        if not folders:
            raise errors.UserError(f"{name} needs folders, as in: {name} runs/a runs/b")
        values["folders"] = folders
    elif folders:
        raise errors.UserError(
            f"Unexpected argument '{folders[0]}'. Write --flag=value, repeat the flag for "
            "each value, and quote values that hold spaces."
        )
    if missing := [flag for flag in command.required.split() if not values.get(flag)]:
        raise errors.UserError(f"{name} needs --{missing[0]}. {_FLAGS[missing[0]][1]}")
    if name == "presets":
        _print_table(presets.summaries())
        return
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For the user's modules; workers inherit it.
    with contextlib.ExitStack() as stack:
        # Before TensorFlow is imported, which tries optional packages by name.
        for folder in (Path.cwd(), *Path.cwd().parents):
            if files.is_saved(folder / "config.gin"):
                stack.enter_context(import_guard.excluding(folder))
        if name != "report":
            startup.import_tensorflow()
        function = (
            "evaluate" if name == "eval" else name
        )  # Its module has that name too.
        module = importlib.import_module(f"tfagents_lite.commands.{function}")
        result = getattr(module, function)(**values)
    if isinstance(result, dict):
        print(json.dumps(result))
    elif name in ("check", "tune"):
        print(result)


def _parse_flags(
    command: str, names: list[str], arguments: list[str]
) -> tuple[dict[str, Any], list[str]]:
    values = flags.FlagValues()
    for name in names:
        define, description = _FLAGS[name]
        define(name, None, description, flag_values=values)
    try:
        _, *leftover = values([command, *arguments])
    except flags.UnrecognizedFlagError as error:
        hint = errors.suggestion(f"--{error.flagname}", [f"--{name}" for name in names])
        raise errors.UserError(
            f"{command} has no flag --{error.flagname}.{hint}"
        ) from None
    except flags.Error as error:
        raise errors.UserError(str(error)) from None
    return {
        name: values[name].value for name in names if values[name].present
    }, leftover


def _print_table(rows: dict[str, str]) -> None:
    width = max(map(len, rows), default=0)
    for name, text in rows.items():
        print(f"{name:{width}}  {text}")
