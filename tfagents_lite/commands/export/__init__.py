"""The `export` command: a policy's graph, its three formats, and the check of each."""

from tfagents_lite.commands.export.command import export

__all__ = ["export"]
