"""Holds the report's table of defaults to the signatures."""

import inspect

import gin
from support import TESTS

from tfagents_lite import presets
from tfagents_lite.config import parsing  # noqa: F401  (Registers the agents.)
from tfagents_lite.experiment import runner  # noqa: F401
from tfagents_lite.reports import configs, dopamine, finals
from tfagents_lite.reports.defaults import DEFAULTS

# The agent passes these itself, so no config holds them.
PASSED_BY_THE_AGENT = {
    "CenteredRMSprop.learning_rate",
    "FusedAdam.learning_rate",
    "NoisyDense.name",
    "RAdam.learning_rate",
    *(f"ReplayBuffer.{name}" for name in "num_envs update_horizon gamma".split()),
    *(f"ReplayBuffer.{name}" for name in "sampler seed".split()),
}


def defaults_of(owner):
    """Returns the defaults that gin can override, spelled as a report reads them."""
    configurable = gin.config._REGISTRY.get_match(owner)
    defaults = {}
    for name, parameter in inspect.signature(configurable.wrapped).parameters.items():
        value = parameter.default
        if value is parameter.empty or name in (configurable.denylist or ()):
            continue
        value = f"@{value.__name__}" if callable(value) else value
        defaults[f"{owner}.{name}"] = list(value) if type(value) is tuple else value
    return defaults


def test_the_listed_defaults_are_the_signatures():
    for name, value in DEFAULTS.items():
        assert defaults_of(name.partition(".")[0])[name] == value, name


def test_every_setting_that_a_stored_run_or_a_published_preset_lacks_is_listed():
    files = [
        *TESTS.glob("fixtures/format_*/*/config.gin"),
        *TESTS.parent.glob("benchmarks/runs/*/config.gin"),
        *(
            presets.FOLDER / f"{preset}.gin"
            for preset in [*dopamine.AGENTS, *finals.published()]
        ),
    ]
    to_add = {}
    for path in files:
        stored = configs.read_settings(path)
        unscoped = {name.rpartition("/")[2] for name in stored}
        for owner in {name.partition(".")[0] for name in unscoped}:
            if gin.config._REGISTRY.get_match(owner):
                defaults = configs.shaping(defaults_of(owner))
                known = unscoped | DEFAULTS.keys() | PASSED_BY_THE_AGENT
                to_add |= {k: v for k, v in defaults.items() if k not in known}
    to_add.pop("Runner.steps", None)
    assert not to_add, f"Add these to reports/defaults.py: {to_add}"
