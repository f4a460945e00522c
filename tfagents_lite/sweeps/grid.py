"""Turns a sweep's flags into runs: a folder and `train` flags for each."""

import dataclasses
import io
import itertools
import keyword
import math
import re
import tokenize
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tfagents_lite import errors
from tfagents_lite.reports import games, runs
from tfagents_lite.settings import redaction
from tfagents_lite.sweeps import secrets

MAX_RUNS = 10_000
_MAX_NAME = 80
_OPENERS = ("(", "[", "{")
_CLOSERS = (")", "]", "}")
_SPACE_MAY_FOLLOW = (*_OPENERS, ",", ":", "-")
_SPACE_MAY_PRECEDE = (*_CLOSERS, ",", ":")


@dataclasses.dataclass(frozen=True)
class Preset:
    """One value of --presets: a preset or a gin file, or several that '+' joins."""

    name: str
    files: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Cell:
    """A preset, an environment and varied settings, which every seed repeats."""

    env: str | None
    bindings: tuple[str, ...]
    preset: Preset | None = None

    def folder(self, known: Collection[str] = ()) -> Path:
        """Returns a name that shows no secret. `known` are those of its configuration."""
        preset = runs.PRESET_FOLDER + self.preset.name if self.preset else None
        levels = filter(None, (preset, *self.bindings, self.env))
        return Path(*(_folder_name(level, known) for level in levels))


def parse_seeds(seeds: Sequence[str]) -> list[int]:
    if not seeds or not all(
        re.fullmatch(r"\d{1,10}", seed) and int(seed) < 2**32 for seed in seeds
    ):
        raise errors.UserError(
            f"--seeds lists whole numbers below 2**32, as in --seeds=0,1,2, not '{','.join(seeds)}'."
        )
    return list(dict.fromkeys(map(int, seeds)))


def parse_presets(values: Sequence[str], find: Callable[[str], Path]) -> list[Preset]:
    """Returns each of the presets once. `find` gives a preset's or a file's path, or refuses."""
    by_paths: dict[tuple[Path, ...], Preset] = {}
    for value in filter(None, map(str.strip, values)):
        is_file = Path(value).expanduser().is_file()
        files = (value,) if is_file else tuple(map(str.strip, value.split("+")))
        paths = tuple(map(find, files))
        name = "+".join(_preset_name(Path(file)) for file in files)
        by_paths.setdefault(paths, Preset(name, files))
    for one, other in itertools.combinations(by_paths.values(), 2):
        if one.name.casefold() == other.name.casefold():
            raise errors.UserError(
                f"--presets lists {'+'.join(one.files)} and {'+'.join(other.files)}, which "
                f"would both be named '{one.name}'. Rename one of the files."
            )
    return list(by_paths.values())


def _preset_name(path: Path) -> str:
    """Every run has a config.gin, so its folder gives the name."""
    if path.name == "config.gin":
        return path.absolute().parent.name
    return path.name.removesuffix(".gin")


def cells(
    envs: Sequence[str],
    vary: Sequence[str],
    num_seeds: int,
    steps: int | None = None,
    presets: Sequence[Preset] = (),
) -> list[Cell]:
    """Returns every combination. With no `envs`, the configuration names the environment."""
    ids: list[str | None] = []
    for env in filter(None, envs):
        suite = games.SUITES.get(env)
        ids += [f"ALE/{game}-v5" for game in suite] if suite else [env]
    ids = list(dict.fromkeys(ids)) or [None]
    axes = dict(map(_axis, vary))
    varied = set(map(without_module, axes))
    if steps is not None and "Runner.steps" in varied:
        raise errors.UserError(
            f"--steps={steps} would override every value of --vary=Runner.steps. Drop one."
        )
    if len(varied) < len(vary):
        raise errors.UserError(
            "Two --vary flags name one setting. List its values in one."
        )
    count = math.prod(map(len, axes.values())) * len(ids) * num_seeds
    count *= len(presets) or 1
    if count > MAX_RUNS:
        raise errors.UserError(
            f"That makes {count:,} runs, and a sweep takes {MAX_RUNS:,}."
        )
    by_folder: dict[Path, Cell] = {}
    combinations = itertools.product(*(axes[name] for name in sorted(axes)))
    firsts: list[Preset | None] = [*presets] or [None]
    for preset, bindings, env_id in itertools.product(firsts, combinations, ids):
        cell = Cell(env_id, bindings, preset)
        if by_folder.setdefault(cell.folder(), cell) != cell:
            raise errors.UserError(
                f"Two combinations would share the folder {cell.folder()}. Sweep them apart."
            )
    return list(by_folder.values())


def check_dataset_is_fixed(
    dataset: str | None, option: str, flags: Collection[str]
) -> None:
    """Refuses --dataset beside a flag such as 'BCAgent.dataset=a,b', which it would override."""
    for name in (flag.partition("=")[0].strip() for flag in flags):
        if dataset and name.endswith(".dataset"):
            raise errors.UserError(
                f"--dataset would override every value of {option}={name}. Drop one."
            )


def _axis(flag: str) -> tuple[str, list[str]]:
    """Returns a setting's name and its bindings, from 'NAME=a,b'."""
    name = flag.partition("=")[0].strip()
    if without_module(name) in ("Runner.seed", "make_env.env"):
        raise errors.UserError(f"Vary {name} with --seeds or --envs.")
    return name, [f"{name}={value}" for value in choices("--vary", flag)]


def choices(option: str, flag: str) -> list[str]:
    """Returns the distinct values of 'NAME=a,b', as gin text. Errors name `option`."""
    name, _, text = (part.strip() for part in flag.partition("="))
    flag = f"{name}={redaction.redact(name, text)}" if text else flag  # For messages.
    try:
        values = _split(text)
    except (tokenize.TokenError, SyntaxError):
        values = []
    if not (name and values and all(values)):
        raise errors.UserError(
            f"Cannot read {option}={flag}. Write it as in {option}=DQNAgent.gamma=0.9,0.99, "
            "with commas between values and between a list's items."
        )
    if zeros := [value for value in values if re.fullmatch(r"0\d+", value)]:
        raise errors.UserError(
            f"{option}={flag} has the value {zeros[0]}, as a comma ends a value. Write a "
            "thousand as 1000 or 1_000."
        )
    if len(values) > MAX_RUNS:
        raise errors.UserError(f"{option}={name} lists over {MAX_RUNS:,} values.")
    # A bare word is text: the shell has probably taken its quotes.
    values = [
        repr(value) if value.isidentifier() and not keyword.iskeyword(value) else value
        for value in values
    ]
    return list(dict.fromkeys(values))


def without_module(name: str) -> str:
    """Gin lets a setting be named with its module, as in 'runner.Runner.steps'."""
    return re.sub(r"(\w+\.)+(\w+\.\w+)$", r"\2", name)


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes, and drops the spaces.

    Raises:
        SyntaxError: If a space stands where a comma is needed, or there is a comment.
    """
    readline = io.StringIO(text).readline
    tokens = [t for t in tokenize.generate_tokens(readline) if t.string.strip()]
    for left, right in itertools.pairwise(tokens):
        may_be_apart = (
            left.string in _SPACE_MAY_FOLLOW or right.string in _SPACE_MAY_PRECEDE
        )
        if right.type == tokenize.COMMENT or not (
            left.end == right.start or may_be_apart
        ):
            raise SyntaxError(f"A comma is missing before {right.string}.")
    values = [""]
    depth = 0
    for token in tokens:
        depth += (token.string in _OPENERS) - (token.string in _CLOSERS)
        if token.string == "," and not depth:
            values.append("")
        else:
            values[-1] += token.string
    return values


def _folder_name(text: str, known: Collection[str]) -> str:
    shown = secrets.hide(text, known)
    name = re.sub(r"[^\w=,.+-]+", "_", re.sub(r"""['"@]""", "", shown)).strip("._")
    if name and len(name.encode()) <= _MAX_NAME and shown == text:
        return name
    return f"{name[: _MAX_NAME // 2]}-{zlib.crc32(text.encode()):08x}"
