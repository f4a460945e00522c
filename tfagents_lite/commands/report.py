"""The `report` command. It does not import TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

from tfagents_lite import errors
from tfagents_lite.reports import dopamine, output, runs, tables
from tfagents_lite.storage import archive, disk


def report(
    folders: Sequence[str],
    out: str = "report.html",
    reference: str | None = None,
    plot: Sequence[str] = (),
) -> None:
    """Writes a page and a CSV file beside it, and prints a summary. See docs/how-to/reports.md."""
    page = Path(out).expanduser()
    errors.check_choice("The ending of --out", page.suffix.lower(), (".html", ".htm"))
    sheet = page.with_suffix(".csv")
    for path, start in ((page, output.PAGE_START), (sheet, output.CSV_START)):
        if path.is_dir() or (
            path.exists()
            and path.stat().st_size
            and not path.read_text("utf-8-sig", "replace").startswith(start)
        ):
            raise errors.UserError(
                f"{path} exists, and is not a report. Choose another --out."
            )
    published = dopamine.Reference(reference) if reference else None
    result = tables.build(runs.find(folders), published, plot)
    texts = output.page(result), output.spreadsheet(result)
    # Neither replaces an earlier report until both are whole.
    with disk.new_file(page) as new_page, disk.new_file(sheet) as new_sheet:
        with disk.writing(page):
            for path, text in zip((new_page, new_sheet), texts):
                archive.write_atomically(path, text.encode(errors="backslashreplace"))
    print(f"{output.summary(result)}\n\nWrote {page} and {sheet}.")
