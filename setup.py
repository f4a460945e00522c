"""Maps the top-level `agents`, `replay` and `gin` folders into the package."""

from setuptools import find_packages, setup

MAPPED = {f"tfagents_lite.{name}": name for name in ("agents", "replay", "gin")}

setup(
    packages=find_packages(include=["tfagents_lite*"], exclude=list(MAPPED))
    + list(MAPPED),
    package_dir={"tfagents_lite": "tfagents_lite", **MAPPED},
    package_data={
        "tfagents_lite": ["py.typed"],
        "tfagents_lite.reports": ["*.csv"],
        "tfagents_lite.gin": ["*.gin", "shared/*.gin"],
    },
)
