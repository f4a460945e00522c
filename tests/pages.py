"""Reads the manual's blocks of commands and code, and runs them as a reader would."""

import os
import re
import sys
from pathlib import Path

from support import TESTS, run

_SET_UP = re.compile(r"(python3 -m venv|\. \.venv|\S*pip install|\S*pytest)[^&\n]*")


def blocks(page):
    """Returns the language and the text of each fenced block of a page, such as README.md."""
    text = (TESTS.parent / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, folder, timeout=600):
    """Runs a script in an activated environment, and returns what it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["env", f"PATH={path}", "sh", "-ec", script]
    return run(command, cwd=folder, check=True, timeout=timeout).stdout


def scripts(page):
    """Returns the page's blocks as shell scripts, without installs and the test command."""
    found = []
    for language, text in blocks(page):
        if language == "sh":
            found.append(_SET_UP.sub("true", text))
        elif language == "python":
            found.append(f"python - <<'PYTHON'\n{text}PYTHON\n")
        else:
            assert language == "text", f"Nothing runs the {language} block of {page}."
    return found
