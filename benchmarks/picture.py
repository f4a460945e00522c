"""Draws, for the docs, each kept Atari run that has reached a point of Dopamine's curves.

Usage: python benchmarks/picture.py [REFERENCE]     (as `report --reference`; default dopamine)
"""

import sys
from pathlib import Path

from matplotlib import figure, lines

from tfagents_lite.reports import charts, dopamine, finals, games, runs, tables

ROOT = Path(__file__).parents[1]
KEY = {
    "ours, per 250,000 steps": {"lw": 2, "marker": "o"},
    "ours, in finer steps": {"lw": 1, "alpha": 0.3},
    "Dopamine's five runs, per 250,000 steps": {"lw": 0.8, "ls": "--"},
}


def main(reference="dopamine"):
    found = runs.find([str(ROOT / "benchmarks/runs")])
    kept = [run for run in found if not finals.preset_of(run)]
    report = tables.build(kept, dopamine.Reference(reference))
    count, styles = len(report.published), charts.styles(report)
    chart = figure.Figure(figsize=(2 + 3 * count, 3.6), layout="constrained")
    panels = chart.subplots(1, count, squeeze=False)[0]
    for axes, (preset, env) in zip(panels, report.published):
        charts.plot_learning(axes, report, env, styles)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_title(f"{preset}, {games.game_of(env)}")
    handles = [
        lines.Line2D([], [], color="black", label=k, **v) for k, v in KEY.items()
    ]
    chart.legend(
        handles=handles, loc="outside lower center", ncols=count, frameon=False
    )
    chart.savefig(ROOT / "docs/images/baselines.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
