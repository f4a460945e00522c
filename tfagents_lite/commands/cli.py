"""The command line. It imports TensorFlow only once a command needs it."""

import contextlib
import importlib
import json
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from tfagents_lite import errors, presets, startup
from tfagents_lite.commands.usage import COMMANDS, FLAGS, help_for
from tfagents_lite.config import files, import_guard
from tfagents_lite.settings import redaction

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
        _print_table({name: command.summary for name, command in COMMANDS.items()})
        print("\n`tfagents-lite COMMAND --help` lists a command's flags.")
        return
    name, *rest = arguments
    if name not in COMMANDS:
        raise errors.UserError(
            f"'{name}' is not a command.{errors.suggestion(name, COMMANDS)} "
            f"The commands are {', '.join(COMMANDS)}."
        )
    command = COMMANDS[name]
    names = f"{command.required} {command.optional}".split()
    if _HELP & set(rest):
        print(f"tfagents-lite {name}: {command.summary}\n")
        for flag in names:
            text = textwrap.fill(help_for(name, flag), 76, break_on_hyphens=False)
            print(f"--{flag}\n{textwrap.indent(text, '    ')}")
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
        raise errors.UserError(f"{name} needs --{missing[0]}. {FLAGS[missing[0]][1]}")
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
            startup.import_tensorflow_for_command()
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
        define, description = FLAGS[name]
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
