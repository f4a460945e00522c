"""Holds the package to the layers of docs/reference/architecture.md."""

import ast
import runpy
import sys
from pathlib import Path

import setuptools
from support import TESTS, run

import tfagents_lite

LAYERS = [
    "errors",
    "presets schedules specs startup",
    "settings storage",
    "device",
    "envs replay",
    "datasets reports",
    "optimizers sweeps",
    "networks",
    "agents",
    "experiment",
    "config",
    "commands",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def test_imports_point_one_way():
    root = Path(tfagents_lite.__file__).parent
    assert {path.stem for path in root.glob("[a-z]*")} == {*LEVELS, "gin", "py"}
    for name, level in LEVELS.items():
        for path in [*root.glob(f"{name}.py"), *(root / name).rglob("*.py")]:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.startswith(
                    "tfagents_lite"
                ):
                    for alias in node.names:
                        used = f"{node.module}.{alias.name}".split(".")[1]
                        assert used == name or LEVELS[used] < level, (
                            f"{path} imports {used}"
                        )


def test_replay_and_environments_do_not_import_tensorflow():
    modules = ["envs", "replay.prioritized_replay_buffer", "datasets"]
    imports = ", ".join(f"tfagents_lite.{module}" for module in modules)
    result = run(
        [
            sys.executable,
            "-c",
            f"import sys, {imports}; print('tensorflow' in sys.modules)",
        ]
    )
    assert result.stdout == "False\n"


def test_a_command_leaves_the_garbage_collector_running():
    program = (
        "import gc; from tfagents_lite import startup; "
        "startup.import_tensorflow_for_command(); "
        "print(gc.isenabled(), gc.get_freeze_count() > len(gc.get_objects()))"
    )
    assert run([sys.executable, "-c", program]).stdout == "True True\n"


def test_an_install_has_every_package_and_data_file(monkeypatch):
    arguments = {}
    monkeypatch.chdir(TESTS.parent)
    monkeypatch.setattr(setuptools, "setup", lambda **given: arguments.update(given))
    runpy.run_path("setup.py")
    root = Path(tfagents_lite.__file__).parent
    folders = [*root.glob("*/__init__.py"), *root.glob("*/*/__init__.py")]
    packages = {".".join(path.relative_to(root.parent).parts[:-1]) for path in folders}
    assert len(packages) > 10 and packages <= set(arguments["packages"])
    assert arguments["package_data"]["tfagents_lite.reports"] == ["*.csv"]
