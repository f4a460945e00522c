"""The commands, their flags, and the help that describes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from absl import flags

FLAGS: dict[str, tuple[Callable[..., Any], str]] = {
    "base_dir": (
        flags.DEFINE_string,
        "The run's folder.",
    ),
    "gin_files": (
        flags.DEFINE_multi_string,
        "The path of a gin file, or the name of a preset. Repeat the flag for several "
        "files, of which later ones win.",
    ),
    "gin_bindings": (
        flags.DEFINE_multi_string,
        "One line of gin, as in 'DQNAgent.gamma = 0.9'. Repeat the flag for several "
        "lines. They win over the gin files.",
    ),
    "env": (
        flags.DEFINE_string,
        "The environment's Gymnasium id, as in ALE/Pong-v5 or my_module:MyEnv-v0. It "
        "replaces the one that the configuration names.",
    ),
    "steps": (
        flags.DEFINE_integer,
        "The length of a run, in agent steps summed over environments. It stands for "
        "Runner.steps. For an offline agent, a step is one update.",
    ),
    "seed": (
        flags.DEFINE_integer,
        "The seed that fixes every random choice (default 0).",
    ),
    "gamma": (
        flags.DEFINE_float,
        "The discount. The default is the agent's, or 0.99 for an agent that has "
        "none. A discount of 1 gives plain returns, like those of eval.",
    ),
    "episodes": (
        flags.DEFINE_integer,
        "How many episodes to play, up to 1,000,000 (default 10).",
    ),
    "checkpoint": (
        flags.DEFINE_string,
        "Which of the run's weights to use: last (the default), best, a step whose "
        "weights were kept, or the path of a copy of a checkpoint.",
    ),
    "video": (
        flags.DEFINE_string,
        "A .gif or .mp4 file to write. Without it, the episodes are shown in a window.",
    ),
    "dataset": (
        flags.DEFINE_string,
        "Logged episodes: a CSV or Parquet table, an .npz file, another run's folder, "
        "or a Minari id or folder.",
    ),
    "out": (
        flags.DEFINE_string,
        "The folder to write the model to. It must be new or empty.",
    ),
    "format": (
        flags.DEFINE_string,
        "The format of the model: savedmodel (the default), litert or onnx.",
    ),
    "reference": (
        flags.DEFINE_string,
        "Dopamine's published curves, to compare the runs with. Give a folder of its "
        "JSON files, their address, or 'dopamine' to download them.",
    ),
    "envs": (
        flags.DEFINE_list,
        "Gymnasium ids and suites, with commas between them. The suites are atari57, "
        "atari100k (26 games) and atari5 (BattleZone, DoubleDunk, NameThisGame, "
        "Phoenix and Qbert). The default is the configuration's own environment.",
    ),
    "seeds": (
        flags.DEFINE_list,
        "The seeds, as in 0,1,2 (default 0). Each must be below 4,294,967,296. A "
        "binding of Runner.seed to another seed is refused.",
    ),
    "presets": (
        flags.DEFINE_list,
        "Presets or gin files to compare, as in dqn_atari,rainbow_atari+fast. A plus sign "
        "joins several files into one configuration. Each configuration is one value of an "
        "axis of the grid, and --gin_files are read after it.",
    ),
    "figures": (
        flags.DEFINE_string,
        "A folder in which to save each figure by itself, as PDF and as SVG.",
    ),
    "others": (
        flags.DEFINE_multi_string,
        "A CSV file of other people's final scores, with a row for each run, to compare "
        "with yours. Repeat the flag for more files.",
    ),
    "score_range": (
        flags.DEFINE_multi_string,
        "The returns that count as 0 and 1 on an environment, as in Hopper-v5=0:3500, or on "
        "all of them, as in 0:1000. Repeat the flag for more environments.",
    ),
    "vary": (
        flags.DEFINE_multi_string,
        "A setting and the values to try, as in DQNAgent.gamma=0.9,0.99. Repeat the "
        "flag for several settings. The values are gin's, so [64,64],[256] is two "
        "values, and a bare word is text. A space in place of a comma is refused, and "
        "so is --steps with a varied Runner.steps. A sweep has at most 10,000 runs in "
        "all.",
    ),
    "search": (
        flags.DEFINE_multi_string,
        "A binding or a macro to search. NAME=a,b,c chooses among up to 10,000 "
        "values. NAME=LOW:HIGH takes a number between the bounds, or a whole number "
        "if both are written as whole numbers. NAME=log:LOW:HIGH does the same on a "
        "logarithmic scale. Repeat the flag for several settings.",
    ),
    "trials": (
        flags.DEFINE_integer,
        "How many configurations to try (default 20, at most 10,000). Trials that are "
        "pruned or that fail count too.",
    ),
    "leaders": (
        flags.DEFINE_integer,
        "How many of the best configurations are trained again on fresh seeds "
        "(default 3, at most 100).",
    ),
    "fresh_seeds": (
        flags.DEFINE_integer,
        "How many fresh seeds each leader and the untuned configuration are trained "
        "on (default 3, at most 100).",
    ),
    "plot": (
        flags.DEFINE_multi_string,
        "A column of metrics.csv or evaluations.csv to chart, as in loss. Repeat the "
        "flag for several columns.",
    ),
    "ray_address": (
        flags.DEFINE_string,
        "The HOST:PORT of a Ray cluster. Without it, the command starts a Ray of its "
        "own on this machine, on loopback, with no dashboard and no usage statistics. "
        "Ray keeps an access token in ~/.ray/auth_token.",
    ),
    "cpus_per_run": (
        flags.DEFINE_integer,
        "The cores for each run (default 1, at most 4,096). This sets a run's thread "
        "counts, and on Linux pins the run to cores of its own. No more runs train at "
        "once than the nodes have cores and GPUs for.",
    ),
    "gpus_per_run": (
        flags.DEFINE_float,
        "Each run's share of one GPU, such as 0.25. The default is 1 if Ray has a GPU "
        "that TensorFlow can use, and otherwise the runs use CPUs.",
    ),
    "dry_run": (
        flags.DEFINE_bool,
        "Train nothing, and print a train command for each unfinished run, with the "
        "memory and disk that it needs. This is for other schedulers. A secret is "
        "printed as ${SECRET_1} and so on, for you to set in the shell.",
    ),
}


class Command(NamedTuple):
    summary: str
    required: str = ""
    optional: str = ""


_READS = "checkpoint gin_bindings"
_CONFIGURES = "gin_files gin_bindings env dataset steps seed"
COMMANDS = {
    "check": Command(
        "Try a run without writing anything, and say how long it will take.",
        optional=_CONFIGURES,
    ),
    "train": Command(
        "Train a new run, or resume the run in the folder.",
        "base_dir",
        _CONFIGURES,
    ),
    "eval": Command(
        "Score a run's weights, and print the result as one line of JSON.",
        "base_dir",
        f"episodes env seed {_READS}",
    ),
    "estimate": Command(
        "Estimate a policy's value from logs alone, and print it as one line of JSON.",
        "base_dir dataset",
        f"gamma seed gin_files {_READS}",
    ),
    "play": Command(
        "Show the agent in a window or a video.",
        "base_dir",
        f"episodes video env seed {_READS}",
    ),
    "record": Command(
        "Write the agent's episodes as a Minari dataset.",
        "base_dir dataset",
        f"episodes env seed {_READS}",
    ),
    "export": Command(
        "Write the policy as a SavedModel, for LiteRT or for ONNX.",
        "base_dir out",
        f"format {_READS}",
    ),
    "sweep": Command(
        "Train over environments, seeds and settings, on Ray.",
        "base_dir",
        "presets gin_files gin_bindings envs dataset seeds vary steps ray_address cpus_per_run gpus_per_run dry_run",
    ),
    "tune": Command(
        "Search for better settings, test them on fresh seeds, and write best.gin.",
        "base_dir search",
        "gin_files gin_bindings env dataset steps trials leaders fresh_seeds ray_address "
        "cpus_per_run gpus_per_run",
    ),
    "report": Command(
        "Chart, score and rank the run, sweep or tune folders that follow it.",
        optional="out figures plot reference others score_range",
    ),
    "presets": Command("List the presets."),
}

# Where a flag means something else than in FLAGS.
_OWN_HELP = (
    {
        ("sweep", "base_dir"): "The folder that holds all of the sweep's runs.",
        (
            "tune",
            "base_dir",
        ): "The folder that holds the search, its runs and best.gin.",
        ("play", "episodes"): "How many episodes to play, up to 1,000,000 (default 1).",
        ("record", "dataset"): "The Minari id or the folder of the new dataset.",
        ("report", "out"): "The .html file to write (default report.html).",
    }
    | {
        (
            name,
            "gin_bindings",
        ): "One line of gin that changes the run's configuration, as in "
        "'Runner.eval_max_steps = 500'. Repeat the flag for several lines. A binding that would "
        "have no effect on this command is refused."
        for name in ("eval", "play", "record")
    }
    | {
        (
            name,
            "gin_bindings",
        ): "One line of gin that changes the run's configuration, as in "
        "'import my_module'. Repeat the flag for several lines."
        for name in ("estimate", "export")
    }
)


def help_for(command: str, flag: str) -> str:
    return _OWN_HELP.get((command, flag), FLAGS[flag][1])
