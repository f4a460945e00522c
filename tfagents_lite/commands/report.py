"""The `report` command. It does not import TensorFlow."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tfagents_lite import errors
from tfagents_lite.reports import charts, dopamine, output, page, runs, tables
from tfagents_lite.reports.figures import draw
from tfagents_lite.storage import archive, disk


def report(
    folders: Sequence[str],
    out: str = "report.html",
    reference: str | None = None,
    plot: Sequence[str] = (),
    figures: str | None = None,
    others: Sequence[str] = (),
    score_range: Sequence[str] = (),
) -> None:
    """Writes a page and a CSV file beside it, and prints a summary. See docs/how-to/reports.md."""
    html = Path(out).expanduser()
    errors.check_choice("The ending of --out", html.suffix.lower(), (".html", ".htm"))
    sheet = html.with_suffix(".csv")
    for path, start in ((html, page.START), (sheet, output.CSV_START)):
        if path.is_dir() or (
            path.exists()
            and path.stat().st_size
            and not path.read_text("utf-8-sig", "replace").startswith(start)
        ):
            raise errors.UserError(
                f"{path} exists, and is not a report. Choose another --out."
            )
    folder = Path(figures).expanduser() if figures else None
    if folder and folder.is_file():
        raise errors.UserError(f"{folder} is a file. --figures names a folder.")
    published = dopamine.Reference(reference) if reference else None
    result = tables.build(runs.find(folders), published, plot, others, score_range)
    drawn = draw(result, ("svg", "pdf") if folder else ("svg",))
    texts = {html: page.html(result, drawn), sheet: output.spreadsheet(result)}
    files = {
        path: text.encode(errors="backslashreplace") for path, text in texts.items()
    }
    written = f"{html} and {sheet}"
    if folder:
        for figure in drawn:
            for ending, content in figure.files.items():
                files[_figure_path(folder, f"{figure.name}.{ending}")] = content
        written += f", and {len(drawn)} figure(s) in {folder}"
    _write_all(files)
    print(f"{output.summary(result)}\n\nWrote {written}.")


def _figure_path(folder: Path, name: str) -> Path:
    path = folder / name
    if path.is_dir() or (
        path.exists() and charts.CREATOR.encode() not in path.read_bytes()
    ):
        raise errors.UserError(
            f"{path} exists, and is not a report's figure. Choose another --figures."
        )
    return path


def _write_all(files: dict[Path, bytes]) -> None:
    """No file replaces an earlier one until all are whole."""
    with contextlib.ExitStack() as stack:
        for path, content in files.items():
            new = stack.enter_context(disk.new_file(path))
            with disk.writing(path):
                archive.write_atomically(new, content)
