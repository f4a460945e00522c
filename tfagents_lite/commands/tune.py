"""The `tune` command."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.commands import resources, sweep, tune_task
from tfagents_lite.commands.log import show_messages
from tfagents_lite.config import operative, parsing, unused
from tfagents_lite.datasets import last_read
from tfagents_lite.envs.backends import ray_connection
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.reports import configs, measures
from tfagents_lite.settings import redaction
from tfagents_lite.sweeps import (
    cluster,
    grid,
    optimizer,
    secrets,
    space,
    standings,
    study,
    tuner,
)

_FEWEST_PERIODS = 5


@last_read.keeping_files()
def tune(
    base_dir: str,
    search: Sequence[str],
    gin_files: Sequence[str] = (),
    gin_bindings: Sequence[str] = (),
    env: str | None = None,
    steps: int | None = None,
    trials: int = 20,
    leaders: int = 3,
    fresh_seeds: int = 3,
    ray_address: str | None = None,
    cpus_per_run: int = 1,
    gpus_per_run: float | None = None,
    dataset: str | None = None,
) -> str:
    """Searches, writes best.gin, and returns the fresh seeds' table. See docs/how-to/tuning.md."""
    show_messages()
    tf.config.set_visible_devices([], "GPU")  # This process only sizes the runs.
    errors.check_integers(1, trials=trials, leaders=leaders, fresh_seeds=fresh_seeds)
    sweep.check_resources(cpus_per_run, gpus_per_run)
    searched = space.parse(search)
    grid.check_dataset_is_fixed(dataset, "--search", searched)
    root = Path(base_dir).expanduser().absolute()
    study.check_folder(root)
    optimizer.import_optuna()
    ray_connection.import_ray(loopback=ray_address is None, extra="tune")

    pins: list[str] = []

    @contextlib.contextmanager
    def configure(values: space.Values) -> Iterator[set[parsing.Key]]:
        with parsing.isolated():
            bindings = [*gin_bindings, *space.bindings(values), *pins]
            shorthands = {
                "make_env.env": env,
                "dataset": dataset,
                "Runner.steps": steps,
            }
            yield parsing.parse(gin_files, bindings, shorthands)

    probes = _probes(searched)
    known: frozenset[str] = frozenset()
    for values in [{}, *probes]:
        with configure(values):  # This also refuses a value that gin cannot read.
            known |= sweep.bound_secrets()
    plan = _plan(configure, searched)
    pins += tune_task.evaluation_bindings(configure, probes, plan.measure)
    plan = _plan(configure, searched) if pins else plan
    plan = dataclasses.replace(plan, secrets=known)
    _check_used(configure, probes)
    specs = {name: str(spec) for name, spec in searched.items()}
    bound = configs.read_settings(root / "untuned.gin", plan.config)
    with contextlib.ExitStack() as stack:
        record = stack.enter_context(
            study.opened(root, specs, {name: repr(bound[name]) for name in bound})
        )

        @functools.cache
        def pool() -> cluster.Pool:
            memory, _ = plan.size({})
            return stack.enter_context(
                cluster.open_pool(ray_address, cpus_per_run, gpus_per_run, memory)
            )

        runs = tuner.Tuner(record, plan, pool)
        runs.search(trials)
        ranked = standings.rank(runs.retrain(leaders, fresh_seeds))
        return _write_best(record, plan, ranked)


def _plan(configure: tune_task.Configure, searched: space.Space) -> tuner.Plan:
    """Builds the untuned configuration, and reads from it what all runs share."""
    with configure({}) as given:
        config = operative.config_text()  # Before any call, which would add defaults.
        with contextlib.closing(Runner()) as runner:
            agent = runner.build()
            plays = runner.eval_episodes > 0
            validates = "validation_loss" in agent.validate()
    if not (plays or validates):
        raise errors.UserError(
            "tune scores a trial by its evaluations, and this configuration has none. Set "
            "Runner.eval_episodes to 1 or more."
        )
    errors.check_numbers(0, 2**31, seed=runner.seed)  # The runs' seeds count from it.

    @functools.cache
    def size(*bindings: str) -> resources.Needs:
        with _frozen(config, bindings):
            return sweep.size(Runner())

    default_measure = measures.VALIDATION if validates else measures.RETURN
    return tuner.Plan(
        space=searched,
        config=config,
        measure=runner.best_by or default_measure,
        steps=runner.steps,
        periods=_periods(runner, given),
        seed=runner.seed,
        size=lambda values: size(*space.bindings(values)),
    )


def _periods(runner: Runner, given: set[parsing.Key]) -> space.Values:
    """Shortens a preset's periods that are long for a trial, but none that the user gave.

    The pruner needs evaluations. And a killed tune's Ray kills its runs before they save.
    """
    users_own = {name for _, owner, name in given if owner.endswith(".Runner")}
    longest = -(-runner.steps // _FEWEST_PERIODS)
    periods = {
        "eval_period": runner.eval_period,
        "checkpoint_period": runner.checkpoint_period,
    }
    return {
        f"Runner.{name}": min(period or longest, longest)
        for name, period in periods.items()
        if name not in users_own
    }


def _probes(searched: space.Space) -> list[space.Values]:
    """Returns a few trials' values, which between them have every choice and bound."""
    first: space.Values = {name: spec.values[0] for name, spec in searched.items()}
    last: space.Values = {name: spec.values[-1] for name, spec in searched.items()}
    probes = [first, last]
    for name, spec in searched.items():
        probes += [first | {name: value} for value in spec.values[1:]]
    return probes


def _check_used(configure: tune_task.Configure, probes: list[space.Values]) -> None:
    """Refuses a setting that no trial would use.

    A value that is refused only when the agent is built is left to fail its own trial.
    """
    unused: dict[parsing.Key, str] | None = None
    for values in probes:  # One choice may bring in a part that another setting is for.
        with configure(values) as given:
            try:
                with contextlib.closing(Runner()) as runner:
                    runner.build()
            except Exception:
                continue
            unused = _unused(given if unused is None else set(unused))
        if not unused:
            return
    if unused:
        raise errors.UserError("\n".join(unused.values()))


def _unused(keys: set[parsing.Key]) -> dict[parsing.Key, str]:
    """Returns the refusal of each binding that the run just built has not read."""
    refusals = {}
    for key in sorted(keys):
        try:
            unused.check_given_used({key}, saved={})
        except errors.UserError as error:
            refusals[key] = str(error)
    return refusals


@contextlib.contextmanager
def _frozen(config: str, bindings: Sequence[str]) -> Iterator[None]:
    """Sets up the configuration as it was at the start, whatever its files say by now."""
    with parsing.isolated():
        parsing.parse((), [config, *bindings], {})
        yield


def _write_best(
    record: study.Study, plan: tuner.Plan, ranked: list[standings.Candidate]
) -> str:
    best = ranked[0]
    table = [
        secrets.hide(line, plan.secrets)
        for line in standings.table(ranked, plan.measure)
    ]
    with _frozen(plan.config, space.bindings(best.values)):
        config = operative.config_text()
    comments = [f"# {line}" for line in [f"Written by tune: {best.name}.", *table]]
    path = record.write(
        "best.gin", "\n".join([*comments, "", redaction.without_passwords(config)])
    )
    verdict = f"Wrote {path}, with the settings of {best.name}."
    if best.name == standings.UNTUNED:
        verdict = f"No trial beat the untuned configuration, so {path} holds that."
    if names := tuner.with_passwords(config):
        verdict += (
            f" It lacks the password in {', '.join(names)}: bind that again to train."
        )
    return "\n".join([*table, "", verdict])
