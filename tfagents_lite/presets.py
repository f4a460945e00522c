"""The gin files that ship with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent / "gin"


def summaries() -> dict[str, str]:
    """Returns each preset's name and the first line of its header."""
    return {
        path.stem: path.read_text(encoding="utf-8")
        .partition("\n")[0]
        .removeprefix("# ")
        for path in sorted(FOLDER.glob("*.gin"))
    }
