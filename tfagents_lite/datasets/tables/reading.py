"""Makes a dataset of a table, in two passes, so that the table is never in memory whole.

The first finds the episodes and the spaces. The second writes each cell to its place.
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfagents_lite import errors, specs
from tfagents_lite.datasets import checks, inference
from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.dataset import ROW_BYTES, Dataset, check_not_empty
from tfagents_lite.datasets.tables import files, order, text, totals, typed
from tfagents_lite.datasets.tables.cells import Cells, holds_words, words
from tfagents_lite.datasets.tables.episodes import EpisodeFinder, Episodes
from tfagents_lite.datasets.tables.files import Chunk
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.specs import labels
from tfagents_lite.specs.flat import Element

_log = logging.getLogger(__name__)

_PLACE_BYTES = 8  # For each row, to know where it goes.
_SORTING_BYTES = 40  # For each row, while the rows are put in order.
_BOUNDS_HINT = " For bounds, write Columns.action_space = {'low': ..., 'high': ...}."
_WORDS_HINT = " If the actions are words, list them all in Columns.action_space."


def read(data: Any, columns: Columns, spec: specs.EnvSpec) -> Dataset:
    """Reads the columns into the spaces of `spec`, and infers those that it lacks."""
    reader = _Reader(_open(data, columns), columns, spec)
    return reader.fill(reader.survey())


def _open(data: Any, columns: Columns) -> files.TableFile:
    if not isinstance(data, Path):
        with files.readable("The table"):
            return typed.InMemory(data, columns.names)
    with files.readable(str(data)), data.open("rb") as file:
        if file.read(4) == b"PAR1" or data.suffix.lower() == ".parquet":
            return typed.Parquet(data, columns.names)
        return text.Text(data, columns)


class _Reader:
    def __init__(
        self, table: files.TableFile, columns: Columns, spec: specs.EnvSpec
    ) -> None:
        self._table = table
        self._columns = columns
        self._spec = spec
        self._cells = Cells(table, columns.decimal)
        self._are_words: dict[str, bool] = {}
        for role in ("observation", "action"):
            space, names = getattr(spec, f"{role}_space"), getattr(columns, role)
            if space is not specs.UNKNOWN and len(specs.elements(space)) != len(names):
                raise errors.UserError(
                    f"Columns.{role} names {len(names)} column(s), but {space} has "
                    f"{len(specs.elements(space))} number(s)."
                )

    def survey(self) -> Episodes:
        """Finds the episodes, and fills in the spaces that are not known."""
        columns, spec = self._columns, self._spec
        step_bytes = 4 * (len(columns.observation) + len(columns.action))
        if spec.observation_space is not specs.UNKNOWN:
            step_bytes = spec.step_bytes
        self._check_fits(
            self._table.num_rows, max(step_bytes + _PLACE_BYTES, _SORTING_BYTES)
        )
        observations, actions = {}, {}
        if spec.observation_space is specs.UNKNOWN:
            observations = {x: inference.Values(x, 0) for x in columns.observation}
        if spec.action_space is specs.UNKNOWN:
            actions = {name: inference.Values(name) for name in columns.action}
        finder = EpisodeFinder(self._table, self._cells, columns)
        rows = []
        for chunk in self._table.chunks():
            finder.add(chunk)
            if not columns.time:
                rows.append(chunk.rows)
            for name, values in observations.items():
                values.add_numbers(self._cells.numbers(chunk, name))
            for name, values in actions.items():
                self._survey_actions(chunk, name, values)
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow frees.
        episodes = finder.finish()
        check_not_empty(episodes.has_action)
        if not columns.time:
            order.check_oldest_first(
                self._table, columns, episodes, np.concatenate(rows)
            )
        if observations:
            space = inference.box(*zip(*(x.bounds for x in observations.values())))
            spec = dataclasses.replace(spec, observation_space=space)
        if actions:
            kinds = inference.observed_kinds(list(actions.values()))
            spec = inference.with_actions(spec, kinds, labels.DATA)
        self._spec = spec
        return episodes

    def fill(self, episodes: Episodes) -> Dataset:
        columns, spec = self._columns, self._spec
        size = len(episodes.first)
        self._check_fits(size, spec.step_bytes)
        observation = specs.zeros(spec.observation_space, size)
        action = specs.zeros(spec.action_space, size)
        reward = np.zeros(size, np.float32) if columns.reward else None
        names = [*columns.observation, *columns.action, columns.reward or ""]
        targets = specs.element_columns((observation, action, reward))
        space = (spec.observation_space, spec.action_space, checks.REWARD)
        elements = [element for part in space for element in specs.elements(part)]
        choices = dict(zip(columns.action, spec.labels.choices))
        done = 0
        for chunk in self._table.chunks():
            rows = episodes.destination[done : done + len(chunk.rows)]
            done += len(chunk.rows)
            if len(rows) < len(chunk.rows):
                break
            for name, target, element in zip(names, targets, elements):
                if choices.get(name):
                    target[rows] = self._choices(chunk, name, choices[name])
                else:
                    target[rows] = self._numbers(chunk, name, element)
        if done != len(episodes.destination):
            raise errors.UserError(
                f"{self._table.title} changed while it was being read. Use a copy of it."
            )
        if not columns.time:
            self._refuse_totals(episodes, dict(zip(names, targets)))
        episodes.plan.repeat_observations(observation)
        flags = (episodes.terminated, episodes.first, episodes.has_action)
        repeats = bool(episodes.plan.added.any())
        data = Dataset(
            spec, observation, action, reward, *flags, lacks_last_observations=repeats
        )
        if spec.has_action_mask:
            mask = ActionMask(spec)
            forbidden = mask.forbids(
                mask.legal(observation), checks.actions_in_every_row(data)
            )
            self._refuse_rows(episodes, forbidden & data.has_action)
        if not columns.time:
            _log.info(
                "%s is taken to be oldest first. If it is not, bind Columns.time.",
                self._table.title,
            )
            self._warn_of_repeats(data, targets)
        return data

    def _survey_actions(
        self, chunk: Chunk, name: str, values: inference.Values
    ) -> None:
        cells = chunk.cells[name]
        if cells.null_count == len(cells):
            return
        if name not in self._are_words:
            self._are_words[name] = holds_words(cells)
        if self._are_words[name]:
            texts, places = words(cells)
            values.add_words(dict(zip(texts, np.bincount(places + 1)[1:].tolist())))
        else:
            numbers = self._cells.numbers(chunk, name, _WORDS_HINT)
            values.add_numbers(numbers[~np.isnan(numbers)])

    def _choices(self, chunk: Chunk, name: str, choices: labels.Choices) -> np.ndarray:
        """Returns each cell's place among the choices, and 0 for an empty one."""
        cells = chunk.cells[name]
        if labels.has_words(choices):
            texts, places = words(cells)
            found = np.append(labels.indices(choices, texts), -1)[places]
        else:
            found = labels.indices(choices, self._cells.numbers(chunk, name))
        problem = f"is not one of the actions {list(choices)}."
        if self._spec.labels.actions_from == labels.DECLARED and len(choices) == 2:
            problem += _BOUNDS_HINT
        self._table.refuse(chunk, name, (found < 0) & ~files.is_empty(cells), problem)
        return found.clip(min=0)

    def _numbers(self, chunk: Chunk, name: str, element: Element) -> np.ndarray:
        """Returns values that fit the element's dtype, and 0 for an empty cell."""
        is_action = name in self._columns.action
        values = self._cells.numbers(chunk, name, _WORDS_HINT * is_action)
        is_given = ~np.isnan(values)
        values = values if is_given.all() else np.nan_to_num(values)
        if element.is_box and not (is_action and checks.has_firm_bounds(self._spec)):
            kind = element.dtype if element.dtype != bool else np.dtype(np.uint8)
            limits: Any = np.iinfo(kind) if element.is_whole else np.finfo(kind)
            element = element._replace(low=limits.min, high=limits.max)
        problem = (
            f"is not a {'whole ' * element.is_whole}number from {element.low} to "
            f"{element.high}."
        )
        is_declared = self._spec.labels.actions_from == labels.DECLARED
        if is_action and is_declared and not element.is_box:
            problem += _BOUNDS_HINT
        self._table.refuse(chunk, name, is_given & ~element.holds(values), problem)
        return values

    def _refuse_rows(self, episodes: Episodes, forbidden: np.ndarray) -> None:
        if forbidden.any():
            rows = self._table.row_numbers()
            raise self._table.refusal(
                rows[forbidden[episodes.destination].argmax()],
                self._columns.action[0],
                "the action is ruled out by that row's action_mask.",
            )

    def _refuse_totals(
        self, episodes: Episodes, targets: dict[str, np.ndarray]
    ) -> None:
        names = [*self._columns.observation, *filter(None, [self._columns.reward])]
        place = totals.find([targets[name] for name in names], episodes.destination)
        if place is not None:
            raise self._table.refusal(
                self._table.row_numbers()[place],
                names[0],
                "the row holds the totals or the averages of the rows above it. Delete it.",
            )

    def _warn_of_repeats(self, data: Dataset, columns: list[np.ndarray]) -> None:
        """With no times, a row that was logged twice looks like a step that changed nothing."""
        is_repeat = data.is_step[:-1] & data.has_action[1:]
        for column in columns:
            is_repeat &= column[1:] == column[:-1]
        if is_repeat.any():
            _log.warning(
                "%s: %d row(s) are the same as the row before, and are taken for steps. "
                "With Columns.time, a row that was logged twice is refused.",
                self._table.title,
                is_repeat.sum(),
            )

    def _check_fits(self, rows: int, step_bytes: int) -> None:
        errors.check_memory(
            f"{self._table.title}, with about {rows:,} rows,",
            rows * (step_bytes + ROW_BYTES),
            "Use fewer rows or columns.",
        )
