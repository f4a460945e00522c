"""Reads a CSV file of other people's final scores, with a row for each run."""

import codecs
import collections
import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

from tfagents_lite import errors
from tfagents_lite.reports import games

Scores = dict[str, dict[str, list[float]]]
"""Each agent's runs on each environment, which `key` names."""

# The first of a role's names that the header has is its column.
_ROLES = {
    "env": ("env", "environment", "envid", "game", "task"),
    "score": ("score", "finalscore", "return", "finalreturn", "meanreturn"),
    "agent": ("agent", "algorithm", "method", "variant", "configuration", "name"),
    "seed": ("seed", "run"),
}
_MAX_BYTES = 16 << 20
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII | re.I)
_MODULE = re.compile(r"^[\w.]+:(?=.+-v\d+$)", re.I)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def key(env: str) -> str:
    """Returns one spelling for 'ALE/MsPacman-v5', 'ms_pacman' and 'Ms. Pac-Man'.

    The module before an id, as in 'ferry:Ferry-v0', only says where the id is registered.
    """
    return _folded(games.game_of(env) or _MODULE.sub("", env))


def spellings(path: Path) -> dict[str, str]:
    """Returns, by `key`, how the file spells each environment."""
    return {key(row["env"]): row["env"] for row in _rows(path, _text(path))[1].values()}


def read(path: Path) -> tuple[Scores, int]:
    """Returns the scores, and how many rows were skipped as they have none."""
    separator, rows = _rows(path, _text(path))
    marks = {
        mark
        for row in rows.values()
        if not _MAYBE_THOUSANDS.fullmatch(row["score"])
        for mark in ".,"
        if mark in row["score"] and _NUMBER.fullmatch(row["score"])
    }
    if not marks and separator != ";":  # Semicolons go with decimal commas.
        marks = {"."}
    scores: Scores = collections.defaultdict(dict)
    first_lines: dict[tuple, int] = {}
    for line, row in rows.items():
        if row["score"].lower() in _MISSING:
            continue
        place = f"{path}, line {line}"
        for role in row.keys() & ("agent", "env"):
            if not row[role]:
                raise errors.UserError(f"{place}: it names no {role}.")
        agent, env = row.get("agent", path.stem), key(row["env"])
        if row.get("seed"):
            if (
                first := first_lines.setdefault((agent, env, row["seed"]), line)
            ) < line:
                raise errors.UserError(
                    f"{place}: it repeats the run of line {first}. Give each run one row, "
                    "with its final score."
                )
        scores[agent].setdefault(env, []).append(_number(place, row["score"], marks))
    if not scores:
        raise errors.UserError(f"{path} has no row with a score.")
    return dict(scores), sum(row["score"].lower() in _MISSING for row in rows.values())


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise errors.UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise errors.UserError(f"{path} is over 16 MiB, too large for final scores.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise errors.UserError(
            f"{path} is not UTF-8 text. Save the file as CSV UTF-8."
        ) from None


def _rows(path: Path, text: str) -> tuple[str, dict[int, dict[str, str]]]:
    """Returns the separator, and the cells of each row below the header, by their role."""
    lines = io.StringIO(text, newline=None).readlines()
    for index, line in enumerate(lines[:100]):
        separator = max(",;\t|", key=line.count)
        header = [_folded(cell) for cell in line.split(separator)]
        if all(set(_ROLES[role]) & set(header) for role in ("env", "score")):
            return separator, dict(_below_header(path, lines, index, separator))
    raise errors.UserError(
        f"{path} has no header with a column 'env' (or 'game') and a column 'score'. "
        "--others takes a CSV file with a row for each run, and the columns agent, env "
        "and score."
    )


def _below_header(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(
        lines[start:], delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        header = [_folded(cell) for cell in next(reader)]
        places = {
            role: header.index(name)
            for role, names in _ROLES.items()
            for name in reversed(names)
            if name in header
        }
        for role in ("env", "score"):
            if role not in places or header.count(header[places[role]]) > 1:
                raise errors.UserError(f"{path} needs exactly one column '{role}'.")
        for cells in reader:
            line = start + reader.line_num
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise errors.UserError(
                    f"{path}, line {line}: it has {len(cells)} cells, and the header has "
                    f"{len(header)}."
                )
            cells += [""] * len(header)
            if any(cells):
                yield line, {role: cells[place] for role, place in places.items()}
    except csv.Error as error:
        raise errors.UserError(
            f"{path}, line {start + reader.line_num}: this is not CSV: {error}."
        ) from None


def _number(place: str, cell: str, marks: set[str]) -> float:
    """`marks` are the decimal marks that the file clearly uses."""
    text = cell.replace("\N{MINUS SIGN}", "-")
    if not (_NUMBER.fullmatch(text) and math.isfinite(float(text.replace(",", ".")))):
        raise errors.UserError(
            f"{place}: the score is {cell!r}, and must be a plain number, with no unit or "
            "thousands separator."
        )
    if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and marks != {grouped[1]}:
        raise errors.UserError(
            f"{place}: the score is {cell!r}, where {grouped[1]!r} may be a decimal mark or "
            "a thousands separator. Save the file without thousands separators."
        )
    return float(text.replace(",", "."))


def _folded(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
