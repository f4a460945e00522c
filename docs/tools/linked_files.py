"""A MkDocs hook that brings onto the site the files outside `docs` that a page links to.

Pages link to examples, presets and the changelog by their paths in the repository, so that
the links work there too. On the site, each such file is a page under `repository/`.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
LANGUAGES = {".py": "python", ".gin": "python", ".sh": "sh"}


def on_files(files, config):
    pages = [(file, f"docs/{file.src_uri}") for file in files.documentation_pages()]

    def relink(link, page, page_path):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page_path), link))
        uri = address_on_site(path)
        # A link to a file that does not exist is left for MkDocs to report.
        if uri not in files.src_uris and (ROOT / path).exists():
            file = File.generated(
                config, uri, content=as_page(path), inclusion=InclusionLevel.NOT_IN_NAV
            )
            files.append(file)
            if path.endswith(".md"):
                pages.append((file, path))
        return posixpath.relpath(uri, posixpath.dirname(page.src_uri) or ".")

    while pages:
        page, page_path = pages.pop()
        page.content_string = LINK.sub(
            lambda link, place=(page, page_path): relink(link[0], *place),
            page.content_string,
        )


def address_on_site(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def as_page(path):
    file = ROOT / path
    if file.is_dir():
        names = sorted(x.name for x in file.iterdir() if x.name != "__pycache__")
        text = "\n".join(names)
    else:
        text = file.read_text(encoding="utf-8")
    if file.suffix == ".md":
        return text
    return f"# `{path}`\n\n````{LANGUAGES.get(file.suffix, 'text')}\n{text}\n````\n"
