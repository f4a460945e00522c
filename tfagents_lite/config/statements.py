"""Carries out the statements of gin text, one at a time.

`gin.parse_config` does the same, but does not tell where each binding was written.
"""

import io
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin
from gin import config_parser

from tfagents_lite import errors
from tfagents_lite.config import externals, files, mistakes
from tfagents_lite.config.mistakes import Key


def run_file(name: str, including: Sequence[Path] = ()) -> None:
    path = files.find(name, including)
    run_text(files.read(path), [*including, path])


def run_text(text: str, open_files: Sequence[Path] = ()) -> None:
    """Runs a binding, or the text of the last of `open_files`."""
    filename = str(open_files[-1]) if open_files else None
    with gin.config._parse_scope() as context:
        for statement in _statements(text, filename):
            match statement:
                case config_parser.IncludeStatement():
                    run_file(statement.filename, open_files)
                case config_parser.ImportStatement():
                    _import(statement, context)
                case config_parser.BindingStatement():
                    key = _bind_statement(statement)
                    if open_files and files.is_users_own(open_files[-1]):
                        mistakes.locations[key] = statement.location


def bind(name: str | Key, value: Any) -> Key:
    """Binds one argument, and returns its key with the configurable's full name."""
    if isinstance(name, str):
        name = config_parser.parse_binding_key(name)
    _register(selector=name[1])
    key = gin.config.ParsedBindingKey.parse(name).scope_selector_arg
    gin.bind_parameter(name, value)
    mistakes.locations.pop(key, None)
    return key


def _bind_statement(statement: config_parser.BindingStatement) -> Key:
    name = (statement.scope, statement.selector, statement.arg_name)
    if not statement.arg_name:
        macro = f"{statement.scope}/{statement.selector}".lstrip("/")
        name = (macro, "gin.macro", "value")
    try:
        return bind(name, statement.value)
    except (ValueError, KeyError) as error:
        raise mistakes.at(statement.location, mistakes.refused_name(error)) from None


def _import(statement: config_parser.ImportStatement, context: Any) -> None:
    if f"{statement.module}.".startswith("gin.tf."):
        raise mistakes.at(
            statement.location,
            f"{statement.module} needs tf.estimator, which TensorFlow no longer has. "
            "Delete the line: Keras's optimisers, such as @Adam, need no import. "
            "For a file of Dopamine's, see docs/migrating.md.",
        )
    try:
        context.process_import(statement)
    except ModuleNotFoundError as error:
        if not f"{statement.module}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports failed.
        problem = mistakes.missing_module(statement.module)
        raise mistakes.at(statement.location, problem) from None
    except SyntaxError as error:
        if not statement.module.startswith("__gin__."):
            raise  # It is in the imported code.
        raise mistakes.at(statement.location, error.msg) from None
    gin.config._IMPORTS.add(statement)


def _register(selector: str) -> None:
    # A file with gin's own dynamic registration looks its names up by itself.
    if not gin.config._parse_context()._dynamic_registration:
        externals.register(selector)


class _Delegate(gin.config.ParserDelegate):
    def configurable_reference(self, scoped_selector: str, evaluate: bool) -> Any:
        _register(scoped_selector.rpartition("/")[2])
        return super().configurable_reference(scoped_selector, evaluate)


def _statements(text: str, filename: str | None) -> Iterator[Any]:
    """Yields each statement before it parses the next, which may need an import."""
    source = io.StringIO(text)
    source.name = filename  # type: ignore[assignment]
    next_line = 1
    try:
        parser = config_parser.ConfigParser(source, _Delegate())
        for statement in parser:
            yield statement
            next_line = parser.current_token.start[0]
    except (tokenize.TokenError, SyntaxError, ValueError, KeyError) as error:
        start = _first_statement(text, filename, next_line)
        raise _explain(error, start) from None


def _explain(error: Exception, start: config_parser.Location) -> errors.UserError:
    """Returns the error for the statement at `start`, which could not be read."""
    if isinstance(error, tokenize.TokenError):
        return mistakes.unparsable(start, "A bracket or a quote is never closed.")
    if not isinstance(error, SyntaxError):
        return mistakes.at(start, mistakes.refused_name(error))
    if error.lineno and error.lineno > start.line_num:
        reason = f"At line {error.lineno}: {error.msg} Is a bracket left open?"
        return mistakes.unparsable(start, reason)
    return mistakes.unparsable(start, error.msg)


def _first_statement(
    text: str, filename: str | None, line_number: int
) -> config_parser.Location:
    """Returns the first line from `line_number` on that is not blank or a comment."""
    lines = text.split("\n")[line_number - 1 :]
    for number, line in enumerate(lines, line_number):
        if line.strip() and not line.lstrip().startswith("#"):
            return config_parser.Location(filename, number, None, line)
    return config_parser.Location(filename, line_number, None, "")
