"""The `sweep` command."""

import contextlib
import dataclasses
import hashlib
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import gin
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.commands import resources, sweep_bindings
from tfagents_lite.commands.log import show_messages
from tfagents_lite.config import files, parsing
from tfagents_lite.datasets import last_read
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.reports import configs
from tfagents_lite.sweeps import cluster, grid, secrets
from tfagents_lite.sweeps.job import Job, describe_failure

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Common:
    """What a sweep gives to every cell of its grid."""

    root: Path
    gin_files: Sequence[str]
    gin_bindings: Sequence[str]
    dataset: str | None
    steps: int | None
    seeds: Sequence[int]

    def shorthands(self, cell: grid.Cell) -> dict[str, str | int | None]:
        return {
            "make_env.env": cell.env,
            "dataset": self.dataset,
            "Runner.steps": self.steps,
        }


@dataclasses.dataclass
class _Plan:
    """The runs of one cell, or the failure that each of them would meet.

    Attributes:
        used: The bindings, as they were written, that building the agent has read.
        unused: The other bindings. Without --presets, both sets are empty.
    """

    cell: grid.Cell
    common: _Common
    jobs: list[Job] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    used: set[str] = dataclasses.field(default_factory=set)
    unused: set[str] = dataclasses.field(default_factory=set)


@last_read.keeping_files()
def sweep(
    base_dir: str,
    gin_files: Sequence[str] = (),
    gin_bindings: Sequence[str] = (),
    envs: Sequence[str] = (),
    seeds: Sequence[str] = ("0",),
    vary: Sequence[str] = (),
    steps: int | None = None,
    ray_address: str | None = None,
    cpus_per_run: int = 1,
    gpus_per_run: float | None = None,
    dry_run: bool = False,
    dataset: str | None = None,
    presets: Sequence[str] = (),
) -> None:
    """Trains every combination that has not finished. See docs/how-to/sweeps.md."""
    show_messages()
    tf.config.set_visible_devices([], "GPU")  # This process only sizes the runs.
    check_resources(cpus_per_run, gpus_per_run)
    root = Path(base_dir).expanduser().absolute()
    if root.is_file() or any(
        (root / name).exists() for name in ("run.json", "tune.json")
    ):
        raise errors.UserError(
            f"{root} is a file, a run or a tune. A sweep needs its own folder."
        )
    grid.check_dataset_is_fixed(dataset, "--vary", vary)
    numbers = grid.parse_seeds(seeds)
    axis = grid.parse_presets(presets, lambda name: files.find(name, []))
    cells = grid.cells(envs, vary, len(numbers), steps, axis)
    common = _Common(root, gin_files, gin_bindings, dataset, steps, numbers)
    if axis:
        _check_presets(axis, cells[0], common)
    plans = _without_unused([_plan(cell, common) for cell in cells])
    jobs = [job for plan in plans for job in plan.jobs]
    failures = {name: why for plan in plans for name, why in plan.failures.items()}
    total = len(jobs) + len(failures)
    todo = [job for job in jobs if not job.is_finished()]
    _log.info(
        "%d run(s) to train, and %d finished already.", len(todo), len(jobs) - len(todo)
    )
    if dry_run:
        _print_commands(todo)
    elif todo:
        for job in todo:
            job.make_folder()
        failures |= cluster.run_all(todo, ray_address, cpus_per_run, gpus_per_run)
    if failures:
        raise errors.UserError(
            f"{len(failures)} of {total} runs failed: {', '.join(failures)}."
        )


def _check_presets(
    presets: Sequence[grid.Preset], cell: grid.Cell, common: _Common
) -> None:
    """Refuses presets that cannot be read, or that the other flags override.

    Args:
        cell: Any one, for its environment and for the macros that --vary defines.
    """
    bindings = [*common.gin_bindings, *cell.bindings]
    names: dict[str, list[str]] = {}
    for preset in presets:
        with parsing.isolated():
            try:
                gin_files = [*preset.files, *common.gin_files]
                parsing.parse(gin_files, bindings, common.shorthands(cell))
            except errors.UserError as error:
                raise errors.UserError(
                    f"With the preset {preset.name}: {errors.message(error)}"
                ) from error
            if "agent" not in gin.get_bindings(Runner, resolve_references=False):
                raise errors.UserError(
                    f"The preset {preset.name} sets no agent. To add it to another, join them "
                    "with '+', as in --presets=dqn_atari+fast."
                )
            names.setdefault(gin.config_str(), []).append(preset.name)
    # `parse` tells what its bindings bound, so the files go in as bindings.
    included = [f"include {str(name)!r}" for name in common.gin_files]
    included += [b for b in bindings if "Runner.agent" not in b]
    with parsing.isolated():
        if (*parsing.RUNNER, "agent") in parsing.parse(presets[0].files, included, {}):
            raise errors.UserError(
                "A file in --gin_files binds Runner.agent, and would override each preset, "
                "as it is read after them. List it in --presets instead. There, '+' joins "
                "files, as in --presets=dqn_atari,dqn_atari+fast."
            )
    for first, *alike in names.values():
        if alike:
            raise errors.UserError(
                f"The presets {first} and {alike[0]} give the same settings, once the "
                "other flags apply. Drop one."
            )


def _plan(cell: grid.Cell, common: _Common) -> _Plan:
    gin_files = [*(cell.preset.files if cell.preset else ()), *common.gin_files]
    bindings = [*common.gin_bindings, *cell.bindings]
    flags = [f"--gin_files={file}" for file in gin_files]
    flags += [f"--gin_bindings={binding}" for binding in bindings]
    shared = {"env": cell.env, "dataset": common.dataset, "steps": common.steps}
    flags += [f"--{name}={value}" for name, value in shared.items() if value]
    with parsing.isolated():
        given = parsing.parse(gin_files, bindings, common.shorthands(cell))
        fingerprint = hashlib.sha256(gin.config_str().encode()).hexdigest()
        known = bound_secrets()
        names = [str(cell.folder(known) / f"seed-{seed}") for seed in common.seeds]
        runner = Runner()
        if runner.seed not in common.seeds and any(map(_is_seed, given)):
            raise errors.UserError(
                f"A sweep sets each run's seed. Write --seeds={runner.seed} in place of "
                "the binding Runner.seed."
            )
        optional = bindings if cell.preset else []
        try:
            memory, disk = size(runner, any(map(sweep_bindings.is_of_replay, optional)))
        except Exception as error:
            # The fault is this environment's or this value's, so the others go on.
            failure = describe_failure(error, known)
            _log.warning("%s failed: %s", ", ".join(names), failure)
            return _Plan(cell, common, failures=dict.fromkeys(names, failure))
        unused = set(filter(sweep_bindings.is_unused, optional))
    jobs = [
        Job(
            name=name,
            folder=common.root / name,
            flags=(*flags, f"--seed={seed}"),
            working_dir=Path.cwd(),
            fingerprint=fingerprint,
            steps=runner.steps,
            memory=memory,
            disk=disk,
            secrets=known,
        )
        for name, seed in zip(names, common.seeds)
    ]
    return _Plan(cell, common, jobs, used=set(bindings) - unused, unused=unused)


def _without_unused(plans: Sequence[_Plan]) -> list[_Plan]:
    """Leaves a binding out where it does nothing, if it does something in another cell.

    Cells that differed only in such bindings become one. A binding that no cell has used
    stays, as sizing does not build all that a run does. `train` refuses it if it is idle.
    """
    used = {binding for plan in plans for binding in plan.used}
    planned = {plan.cell: plan for plan in plans}
    if not any(plan.failures for plan in plans):
        for binding in sorted({b for plan in plans for b in plan.unused} - used):
            for name in filter(
                sweep_bindings.is_of_agent, sweep_bindings.names(binding)
            ):
                raise errors.UserError(
                    f"The binding {name} would do nothing: no preset uses that agent."
                )
    kept: dict[grid.Cell, _Plan] = {}
    messages = set()
    for plan in plans:
        # Without a binding, a macro that only it referred to is unused as well.
        while idle := plan.unused & used:
            assert plan.cell.preset
            for binding in idle:
                messages.add(
                    (plan.cell.preset.name, ", ".join(sweep_bindings.names(binding)))
                )
            varied = tuple(b for b in plan.cell.bindings if b not in idle)
            given = [b for b in plan.common.gin_bindings if b not in idle]
            cell = dataclasses.replace(plan.cell, bindings=varied)
            common = dataclasses.replace(plan.common, gin_bindings=given)
            if cell not in planned or planned[cell].common != common:
                planned[cell] = _plan(cell, common)
            plan = planned[cell]
        kept[plan.cell] = plan
    for preset, setting in sorted(messages):
        _log.info("Runs of %s that do not use %s go without it.", preset, setting)
    return list(kept.values())


def check_resources(cpus_per_run: int, gpus_per_run: float | None) -> None:
    errors.check_integers(1, cpus_per_run=cpus_per_run)
    errors.check_numbers(0, 1, gpus_per_run=gpus_per_run or 0)


def bound_secrets() -> frozenset[str]:
    """Returns the secrets in the configuration that is in force."""
    return secrets.find(configs.read_settings(Path("the config"), gin.config_str()))


def _is_seed(key: parsing.Key) -> bool:
    _, selector, argument = key
    return selector.endswith(".Runner") and argument == "seed"


def size(runner: Runner, with_replay: bool = False) -> resources.Needs:
    """Builds the agent on one environment to size it. Without its replay, it fits anywhere."""
    with contextlib.closing(runner):
        agent = runner.make_agent(runner.open_task_envs(1)[1])
        if with_replay:
            agent.prepare()
    return resources.estimate(runner, agent)


def _print_commands(jobs: Sequence[Job]) -> None:
    """Prints a shell script, with a line for each run. A variable stands for a secret."""
    variables: dict[str, str] = {}

    def word(argument: str, job: Job) -> str:
        if (shown := secrets.hide(argument, job.secrets)) == argument:
            return shlex.quote(argument)
        flag, _, value = argument.partition("=")
        if value not in variables:
            variables[value] = f"SECRET_{len(variables) + 1}"
            _log.info(
                "Set %s to this, with its secret: %s",
                variables[value],
                shown.partition("=")[2],
            )
        return f'"{flag}=${{{variables[value]}:?}}"'

    for job in jobs:
        memory = errors.bytes_text(job.memory)
        disk = errors.bytes_text(job.disk)
        command = shlex.join(["tfagents-lite", "train", f"--base_dir={job.folder}"])
        command += "".join(f" {word(flag, job)}" for flag in job.flags)
        print(f"{command}  # About {memory} of memory, and up to {disk} of disk.")
    _log.info(
        "In all: up to %s of disk.", errors.bytes_text(sum(job.disk for job in jobs))
    )
