"""The `sweep` command."""

import contextlib
import hashlib
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import gin
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.commands import resources
from tfagents_lite.commands.log import show_messages
from tfagents_lite.config import parsing
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.reports import configs
from tfagents_lite.sweeps import cluster, grid, secrets
from tfagents_lite.sweeps.job import Job, describe_failure

_log = logging.getLogger(__name__)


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
    jobs: list[Job] = []
    failures: dict[str, str] = {}
    for cell in grid.cells(envs, vary, len(numbers), steps):
        bindings = [*gin_bindings, *cell.bindings]
        flags = [f"--gin_files={file}" for file in gin_files]
        flags += [f"--gin_bindings={binding}" for binding in bindings]
        shared = {"env": cell.env, "dataset": dataset, "steps": steps}
        flags += [f"--{name}={value}" for name, value in shared.items() if value]
        shorthands = {
            "make_env.env": cell.env,
            "dataset": dataset,
            "Runner.steps": steps,
        }
        with parsing.isolated():
            given = parsing.parse(gin_files, bindings, shorthands)
            fingerprint = hashlib.sha256(gin.config_str().encode()).hexdigest()
            known = bound_secrets()
            names = [str(cell.folder(known) / f"seed-{seed}") for seed in numbers]
            runner = Runner()
            if runner.seed not in numbers and any(map(_is_seed, given)):
                raise errors.UserError(
                    f"A sweep sets each run's seed. Write --seeds={runner.seed} in place of "
                    "the binding Runner.seed."
                )
            try:
                memory, disk = size(runner)
            except Exception as error:
                # The fault is this environment's or this value's, so the others go on.
                failure = describe_failure(error, known)
                _log.warning("%s failed: %s", ", ".join(names), failure)
                failures |= dict.fromkeys(names, failure)
                continue
        jobs += [
            Job(
                name=name,
                folder=root / name,
                flags=(*flags, f"--seed={seed}"),
                working_dir=Path.cwd(),
                fingerprint=fingerprint,
                steps=runner.steps,
                memory=memory,
                disk=disk,
                secrets=known,
            )
            for name, seed in zip(names, numbers)
        ]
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


def check_resources(cpus_per_run: int, gpus_per_run: float | None) -> None:
    errors.check_integers(1, cpus_per_run=cpus_per_run)
    errors.check_numbers(0, 1, gpus_per_run=gpus_per_run or 0)


def bound_secrets() -> frozenset[str]:
    """Returns the secrets in the configuration that is in force."""
    return secrets.find(configs.read_settings(Path("the config"), gin.config_str()))


def _is_seed(key: parsing.Key) -> bool:
    _, selector, argument = key
    return selector.endswith(".Runner") and argument == "seed"


def size(runner: Runner) -> resources.Needs:
    """Builds the agent on one environment, and with no replay, to size it."""
    with contextlib.closing(runner):
        agent = runner.make_agent(runner.open_task_envs(1)[1])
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
