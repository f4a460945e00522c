"""Reads the manual's blocks of commands and code, and runs them as a reader would."""

import os
import re
import sys
from pathlib import Path

from support import TESTS, run


def blocks(page):
    """Returns the language and the text of each fenced block of a page, such as README.md."""
    text = (TESTS.parent / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, folder, timeout=600):
    """Runs a script in an activated environment, and returns what it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["env", f"PATH={path}", "sh", "-ec", script]
    return run(command, cwd=folder, check=True, timeout=timeout).stdout
