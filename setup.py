"""Maps the top-level `agents`, `replay` and `gin` folders into the package."""

from setuptools import setup

CORE = [
    "",
    ".commands",
    ".commands.check",
    ".config",
    ".demonstrations",
    ".envs",
    ".experiment",
    ".networks",
    ".reports",
    ".sweeps",
]
MAPPED = {f"tfagents_lite.{name}": name for name in ("agents", "replay", "gin")}

setup(
    packages=[f"tfagents_lite{name}" for name in CORE] + list(MAPPED),
    package_dir={"tfagents_lite": "tfagents_lite", **MAPPED},
    package_data={
        "tfagents_lite": ["py.typed"],
        "tfagents_lite.gin": ["*.gin", "shared/*.gin"],
    },
)
