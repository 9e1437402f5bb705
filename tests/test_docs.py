"""The manual's links lead somewhere, and so do the library's mentions of its pages."""

import re
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parents[1]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)|\b(?:src|href)=\"([^\"]+)\"")


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings, with a number on those that repeat."""
    headings = re.findall(r"^#+ +(.+?) *$", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


def targets():
    """Each with the file that has it, and the folder that it starts from."""
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        for link in map("".join, LINK.findall(prose(page))):
            if not re.match(r"[a-z]+:", link):
                yield page, page.parent, link
    for source in sorted((ROOT / "pipeline").rglob("*")):
        if source.suffix in (".py", ".html", ".js", ".css", ".yaml"):
            text = source.read_text(encoding="utf-8")
            for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", text):
                yield source, ROOT, link


def resolves(file, folder, link):
    path, _, anchor = unquote(link).partition("#")
    target = folder / path if path else file
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def test_every_link_and_every_page_that_the_library_names_exists():
    found = list(targets())
    assert {file.suffix for file, _, _ in found} >= {".md", ".py"}
    broken = [
        f"{file.relative_to(ROOT)}: {link}"
        for file, folder, link in found
        if not resolves(file, folder, link)
    ]
    assert not broken, "\n".join(broken)
