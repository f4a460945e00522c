"""The `check` command: will this run work, and how long will it take?"""

from tfagents_lite.commands.check.command import check

__all__ = ["check"]
