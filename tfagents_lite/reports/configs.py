"""Reads a run's settings as data. It runs none of the code that a config imports."""

import dataclasses
import json
import re
import tokenize
from pathlib import Path
from typing import Any, NamedTuple

from gin import config_parser

from tfagents_lite import errors, presets

Settings = dict[str, Any]

IMPORTS = "imports"
"""The name under which settings list the user's modules."""

# These leave a run's episodes as they are, or are shown in columns of their own.
_BOOKKEEPING = re.compile(
    r"Runner\.(steps|seed|debug|callbacks|info_keys|save_replay|best_by|eval_\w+|\w+_period)"
    r"|make_env\.(env|num_workers|ray_address)"
    r"|(.*/)?(MLflow|WandB)\.\w+"
    r"|.*\.jit_compile\w*"
)
_OBJECT_COMMENT = re.compile(r"^# (\S+) was a Python object", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class UnknownValue:
    """Stands for a Python object, which config.gin cannot hold. No other run's equals it."""

    folder: Path

    def __repr__(self) -> str:
        return f"<Python object of {self.folder}>"


def read_settings(path: Path, text: str | None = None) -> Settings:
    """Returns a gin file's bindings, with references as text and macros replaced.

    It may include presets. A run's own config includes nothing.

    Args:
        text: The file's content, if it is not to be read from the disk.
    """
    bindings = _bindings(path, text)

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {key: plain(value[key]) for key in sorted(value, key=repr)}
        if isinstance(value, _Macro):
            return plain(bindings[value]) if value in bindings else f"%{value.name}"
        return value

    try:
        return {
            name: plain(value)
            for name, value in bindings.items()
            if not isinstance(name, _Macro)
        }
    except RecursionError:
        raise errors.UserError(f"{path} has a macro that refers to itself.") from None


def shaping(settings: Settings) -> Settings:
    """Returns the settings that shape learning, apart from the seed and the environment's id."""
    kept = {k: v for k, v in settings.items() if not _BOOKKEEPING.fullmatch(k)}
    if not isinstance(settings.get("make_env.env"), str | None):
        kept["make_env.env"] = settings["make_env.env"]
    if any(k.endswith("LinearSchedule.steps") and not v for k, v in settings.items()):
        kept["Runner.steps"] = settings.get("Runner.steps")  # A schedule spans the run.
    return kept


class Record(NamedTuple):
    """What a report needs of a run.json.

    Attributes:
        earlier_values: Those that learning had before a resume changed them.
    """

    earlier_values: Settings
    ended_by_callback: bool


def read_record(path: Path) -> Record:
    if not path.exists():
        return Record({}, False)
    earlier = {}
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        for start in record["starts"]:
            for change in start["changes"]:
                name, _, values = change.partition(": ")
                if not _BOOKKEEPING.fullmatch(name):
                    old, _, _ = values.partition(" -> ")
                    earlier[f"{name} until step {start['step']}"] = old
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise errors.UserError(f"{path} is damaged, or not a run's.") from None
    return Record(earlier, record.get("ended_by_callback", False))


@dataclasses.dataclass(frozen=True)
class _Macro:
    name: str


class _AsData(config_parser.ParserDelegate):
    def configurable_reference(self, name: str, evaluate: bool) -> str:
        return "@" + re.sub(r"(\w+\.)+", "", name) + "()" * evaluate

    def macro(self, name: str) -> _Macro:
        return _Macro(name)


def _bindings(path: Path, text: str | None = None) -> dict[str | _Macro, Any]:
    try:
        if text is None:
            text = path.read_text(encoding="utf-8-sig")
        statements = list(config_parser.ConfigParser(text, _AsData()))
    except (OSError, SyntaxError, ValueError, tokenize.TokenError) as error:
        raise errors.UserError(f"Cannot read {path}: {error}") from None
    bindings: dict[str | _Macro, Any] = {}
    modules = set()
    for statement in statements:
        if isinstance(statement, config_parser.IncludeStatement):
            preset = Path(statement.filename).with_suffix(".gin")
            bindings |= _bindings(presets.FOLDER / preset)
        elif isinstance(statement, config_parser.ImportStatement):
            modules.add(statement.module)
        elif isinstance(statement, config_parser.BindingStatement):
            bindings[_name(statement)] = statement.value
    for name in _OBJECT_COMMENT.findall(text):
        bindings[name if "." in name else _Macro(name)] = UnknownValue(path.parent)
    if modules:
        bindings[IMPORTS] = sorted(modules)
    return bindings


def _name(binding: config_parser.BindingStatement) -> str | _Macro:
    owner = binding.selector.rpartition(".")[2]
    owner = f"{binding.scope}/{owner}".lstrip("/")
    return f"{owner}.{binding.arg_name}" if binding.arg_name else _Macro(owner)
