"""Holds the generated reference to the docstrings, and both to the code."""

import importlib
import re
import runpy
import types

import pytest
from support import TESTS

from tfagents_lite.commands import usage
from tfagents_lite.reports.defaults import defaults

SCRIPT = "docs/tools/write_reference.py"


@pytest.fixture(scope="module")
def writer():
    return types.SimpleNamespace(**runpy.run_path(str(TESTS.parent / SCRIPT)))


@pytest.fixture(scope="module")
def pages(writer):
    return writer.pages()


@pytest.fixture(scope="module")
def sections(pages):
    """The text under each heading, but for those of the commands."""
    texts = [text for path, text in pages.items() if path.stem != "commands"]
    parts = [part for text in texts for part in text.split("\n## ")[1:]]
    return dict(part.split("\n", 1) for part in parts)


def test_the_pages_are_up_to_date(pages):
    stale = [path.name for path in pages if path.read_text("utf-8") != pages[path]]
    assert not stale, f"Run: python {SCRIPT}"


def test_every_setting_that_gin_can_bind_is_in_the_reference(sections):
    bindings = [binding.split(".") for binding in defaults()]
    assert ["NoisyDense", "sigma"] in bindings
    missing = [
        f"{owner}.{name}"
        for owner, name in bindings
        if f"`{name} = " not in sections.get(owner, "")
    ]
    assert not missing, (
        f"Describe these under 'Args:', and list their class in {SCRIPT}"
    )


def test_every_public_name_is_listed_and_has_a_section(sections):
    api = (TESTS.parent / "docs/reference/api.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `([\w.]+)` \|(.*)", api, re.MULTILINE))
    listed = {module: set(re.findall(r"`(\w+)`", rows[module])) for module in rows}
    for module, names in listed.items():
        assert all(hasattr(importlib.import_module(module), name) for name in names)
        assert names <= sections.keys()
    for package in ("", ".agents", ".envs", ".networks", ".replay"):
        module = f"tfagents_lite{package}"
        assert listed[module] == set(importlib.import_module(module).__all__)


def test_every_flag_is_described_and_belongs_to_a_command(pages, writer):
    page = pages[writer.FOLDER / "commands.md"]
    assert set(re.findall(r"^- `--(\w+)`.*: \S", page, re.MULTILINE)) == set(
        usage.FLAGS
    )


def test_every_shared_setting_is_taken_by_something(writer, sections):
    for heading in writer.SHARED.values():
        names = re.findall(r"^- `(\w+)`", sections[heading], re.MULTILINE)
        link = f"[{heading.lower()}]"
        taken = "".join(text.partition(link)[2] for text in sections.values())
        assert names and set(names) <= set(re.findall(r"`(\w+)", taken))


def test_an_argument_with_no_description_is_refused(writer):
    def example(described=1, forgotten=2):
        """Does nothing.

        Args:
            described: This one is described.
            removed: This one is no longer an argument.
        """

    with pytest.raises(ValueError, match=r"example .* \['forgotten', 'removed'\]"):
        list(writer.entry(example, []))
