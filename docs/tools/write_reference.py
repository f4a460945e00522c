"""Writes the reference pages from the docstrings, and from the command line's tables.

    python docs/tools/write_reference.py

Each page keeps its own text down to `MARK`. A setting's description is the entry under
`Args:` in its owner's docstring, or else in the docstring that a paragraph which starts
with `help(NAME)` points to. A setting with no description is an error.
"""

import contextlib
import inspect
import pkgutil
import re
import textwrap
from pathlib import Path

import gin
import griffe

from tfagents_lite.commands import usage

FOLDER = Path(__file__).parents[1] / "reference"
MARK = (
    "<!-- The rest of this page is generated. Edit the docstrings or the flags' help, and\n"
    "run: python docs/tools/write_reference.py -->\n"
)

# Each page's entries: a path below tfagents_lite, and then the members to show.
PAGES = {
    "functions": [
        *"check train evaluate estimate play record export load".split(),
        "commands.load.Policy act step reset",
        "commands.policy_step.PolicyStep",
        "commands.check.findings.Findings exact_resume seconds limited_by",
        "Columns read",
        "datasets.observations.MinariObservations",
        "UserError",
    ],
    "runner": [
        "experiment.runner.Runner",
        "Callback on_start on_step on_episode on_metrics on_evaluation on_checkpoint "
        "on_end state restore",
        "experiment.run.Run agent step settings log set",
        "experiment.trackers.MLflow",
        "experiment.trackers.WandB",
    ],
    "environments": [
        "envs.make_env",
        "envs.AtariProtocol",
        "envs.ActionMaskFromInfo",
        "envs.ActionMaskFromMethod",
        "envs.batch.EnvBatch finished reset step close",
        "envs.batch.Game",
        "specs.Step num_valid",
        "specs.EnvSpec blank_stack",
        "specs.Task",
    ],
    "agents": [
        "agents.DQNAgent q_values",
        *(f"agents.{name}Agent" for name in "PQN PPO SAC TD3 IQL BC".split()),
        "agents.ScalarValue",
        "agents.CategoricalValue",
        "agents.QuantileValue",
        "agents.ImplicitQuantileValue",
        "agents.Munchausen",
        "agents.PeriodicResets",
        "agents.SelfPrediction",
        "agents.CriticValue estimate next_values loss",
        "agents.TruncatedQuantiles",
        "agents.FittedQ",
        "agents.Value loss head predict td_error",
        "agents.dqn.values.Update targets",
        "agents.dqn.values.Prediction of",
        "agents.AuxiliaryLoss loss bonus",
        "agents.AuxiliaryBatch",
        "agents.Agent learning_rate adjustable act observe update metrics set "
        "reset_layers make_actor save load wait policy truncate validate state restore "
        "build_policy make_optimizer compile schedule_value record",
        "agents.Choice",
        "agents.Mode",
    ],
    "networks": [
        "networks.MLP",
        *(f"networks.{name}CNN" for name in "Nature Impala Grid".split()),
        "networks.DefaultEncoder",
        *(f"networks.{name}Core" for name in "LSTM LayerNormLSTM GRU".split()),
        "networks.Core step project",
        "networks.BatchRenorm",
        "networks.q_heads.NoisyDense",
    ],
    "replay": [
        "replay.ReplayBuffer add sample set_priorities",
        "replay.Batch",
        "replay.UniformSampler",
        "replay.PrioritizedSampler",
        "replay.Hindsight",
        "replay.circular_replay_buffer.OutOfGraphReplayBuffer add "
        "sample_transition_batch get_transition_elements save load",
        "replay.prioritized_replay_buffer.OutOfGraphPrioritizedReplayBuffer "
        "set_priority get_priority",
        "replay.circular_replay_buffer.ReplayElement",
    ],
    "optimizers": [
        "optimizers.FusedAdam",
        "optimizers.RAdam",
        "optimizers.CenteredRMSprop",
        "schedules.LinearSchedule",
        "schedules.ExponentialSchedule",
    ],
}

# The heading for each module whose docstring describes shared settings.
SHARED = {
    "tfagents_lite": "Arguments that the functions share",
    "tfagents_lite.agents": "Settings that agents share",
    "tfagents_lite.experiment.trackers": "Settings that trackers share",
    "tfagents_lite.networks": "Settings that networks share",
    "tfagents_lite.optimizers": "Settings that optimisers share",
}
POINTER = re.compile(r"\n\n`help\(([\w.]+)\)`.*")
PAGE_OF = {
    entry.split()[0].rpartition(".")[2]: page
    for page, entries in PAGES.items()
    for entry in entries
}


def parse(docstring):
    """Returns the sections of a docstring, as pairs of a kind and a text or a dict."""
    sections = griffe.Docstring(POINTER.sub("", docstring)).parse(
        "google", warnings=False
    )
    return [
        (each.kind.value, {item.name: item.description for item in each.value})
        if each.kind.value != "text"
        else ("text", each.value)
        for each in sections
    ]


def described(sections, kind="parameters"):
    found = [entries for its_kind, entries in sections if its_kind == kind]
    return {name: text for entries in found for name, text in entries.items()}


def paragraphs(sections):
    texts = [text for kind, text in sections if kind == "text"]
    return [each for text in texts for each in text.split("\n\n")]


def wrap(text, bullet=""):
    """Breaks no line inside code or a link, or before what would then start a list."""
    unbreakable = r"`[^`]*`|\[[^]]*\]| (?=\d+\.|[-+*>] )"
    text = re.sub(
        unbreakable, lambda x: x[0].replace(" ", "\0"), " ".join(text.split())
    )
    return textwrap.fill(
        text,
        100,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def item(label, text, bullet="- "):
    return wrap(f"{label}: {linked(text)}", bullet)


def linked(text):
    """Turns the paths of pages into links, and the names of classes too."""
    text = re.sub(r"docs/([\w/-]+\.md)(#[\w-]+)?", r"[\1](../\1\2)", text)
    return re.sub(
        r"`@?([A-Z]\w+|make_env)(\(\)|\.\w+)?`",
        lambda x: f"[{x[0]}]({address(x[1])})" if x[1] in PAGE_OF else x[0],
        text,
    )


def address(name):
    return f"{PAGE_OF[name]}.md#{name.lower()}"


def is_configurable(thing):
    with contextlib.suppress(ValueError):
        return bool(gin.get_configurable(thing))
    return False


def shown(value):
    """Returns a default as a gin file would give it."""
    if callable(value):
        return "@" * is_configurable(value) + value.__name__
    if isinstance(value, tuple):
        return repr(list(value))
    return f"{value:_}" if type(value) is int and value >= 10_000 else repr(value)


def setting(parameter):
    if parameter.default is parameter.empty:
        return f"`{parameter.name}`"
    return f"`{parameter.name} = {shown(parameter.default)}`"


def call(name, function):
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def settings(thing, own, pointer):
    """Yields the list of a class's or a function's settings, and then its shared ones."""
    shared = {}
    if pointer in SHARED:
        shared = described(parse(pkgutil.resolve_name(pointer).__doc__))
        anchor = SHARED[pointer].lower().replace(" ", "-")
        lead = f"It {'also ' * bool(own)}takes these [{SHARED[pointer].lower()}](#{anchor}):"
    elif pointer:  # To its base class.
        base = parse(inspect.getdoc(thing.__base__))
        if pointer in PAGE_OF:
            shared, lead = (
                described(base),
                linked(f"It takes these settings of `{pointer}`:"),
            )
        else:
            own = described(base)
            yield from map(wrap, paragraphs(base)[1:])
    parameters = inspect.signature(thing).parameters
    if wrong := (parameters.keys() - shared.keys() - own.keys()) | (
        own.keys() - parameters
    ):
        raise ValueError(
            f"The docstring of {thing.__name__} must describe its arguments, and no others. "
            f"Add or remove {sorted(wrong)} under 'Args:'."
        )
    yield "\n".join(item(setting(parameters[name]), own[name]) for name in own)
    if rest := [setting(x) for x in parameters.values() if x.name not in own]:
        yield wrap(f"{lead} {', '.join(rest)}.")


def member(owner, name):
    thing = getattr(owner, name)
    sections = parse(inspect.getdoc(thing))
    label = name if isinstance(thing, property) else call(name, thing)
    arguments = [item(f"`{k}`", v, "    - ") for k, v in described(sections).items()]
    return "\n".join([item(f"`{label}`", " ".join(paragraphs(sections))), *arguments])


def entry(thing, members):
    """Yields the blocks of Markdown for a class or a function."""
    docstring = inspect.getdoc(thing)
    sections = parse(docstring)
    pointer = next(iter(POINTER.findall(docstring)), None)
    yield f"## {thing.__name__}"
    if inspect.isfunction(thing):
        signature = textwrap.fill(
            call(thing.__name__, thing), 88, subsequent_indent="    "
        )
        yield f"```text\n{signature}\n```"
    for text in paragraphs(sections):
        is_code = text.startswith("    ")
        yield (
            f"```python\n{textwrap.dedent(text)}\n```"
            if is_code
            else wrap(linked(text))
        )
    own = described(sections)
    if own or pointer:
        yield from settings(thing, own, pointer)
    attributes = [
        item(f"`{k}`", v) for k, v in described(sections, "attributes").items()
    ]
    if listed := attributes + [member(thing, name) for name in members]:
        yield "It has these members:"
        yield "\n".join(listed)


def shared_settings(module):
    yield f"## {SHARED[module]}"
    _, docstring = pkgutil.resolve_name(module).__doc__.split("\n\n", 1)
    for kind, value in parse(docstring):
        if kind == "text":
            yield from (wrap(linked(text)) for text in value.split("\n\n"))
        else:
            yield "\n".join(item(f"`{name}`", text) for name, text in value.items())


def names_page(entries):
    """Yields a page's blocks. Shared settings come before the first name that takes them."""
    pending = set(SHARED)
    for path, *members in map(str.split, entries):
        thing = pkgutil.resolve_name(f"tfagents_lite.{path}")
        for module in pending & {*POINTER.findall(inspect.getdoc(thing))}:
            pending.remove(module)
            yield from shared_settings(module)
        yield from entry(thing, members)


def commands_page():
    # Help is plain text. These parts of it are set as code, so that Markdown leaves them alone.
    code = r"(?<!\S)('[^']*'|\S*[=_$\[~]\S*?|--\w+|[A-Z]\w+\.\w+|HOST:PORT)(?=[.,]?(?: |$))"
    for name, command in usage.COMMANDS.items():
        required = command.required.split()
        yield f"## {name}"
        yield wrap(command.summary)
        yield "\n".join(
            wrap(
                f"`--{flag}`{' (required)' * (flag in required)}: "
                + re.sub(code, r"`\1`", usage.help_for(name, flag)),
                "- ",
            )
            for flag in required + command.optional.split()
        )


def pages():
    """Returns what each page should hold, by its path."""
    blocks = {name: names_page(entries) for name, entries in PAGES.items()}
    texts = {}
    for name, generated in {"commands": commands_page(), **blocks}.items():
        path = FOLDER / f"{name}.md"
        opening, _ = path.read_text(encoding="utf-8").split(MARK)
        body = "\n\n".join(filter(None, generated)).replace(f"]({name}.md#", "](#")
        texts[path] = f"{opening}{MARK}\n{body}\n"
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
