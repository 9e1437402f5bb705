"""The manual's links lead somewhere, and its code uses only the public names."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest

import captionbench as cb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.*"))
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
    for page in PAGES:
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


def private_names(text):
    """What the text takes from the package that `cb` does not export."""
    text = text.replace("python -m captionbench.scoring.fetch", "")
    names = re.findall(r"(?<![\w./-])(?:cb|captionbench)\.(\w+)", text)
    for imported in re.findall(r"from captionbench import (\([^)]*|[\w, ]+)", text):
        names += re.findall(r"\w+", re.sub(r" as \w+", "", imported))
    return sorted(set(names) - set(dir(cb)))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("from captionbench.scoring.scorer import Scorer", ["scoring"]),
        ("import captionbench.decoders.base", ["decoders"]),
        ("from captionbench import run as go, runners", ["runners"]),
        ("Give a `cb.Misspelt` to `cb.load`.", ["Misspelt"]),
        ("Keep `.captionbench.json`, and run `python -m captionbench.scoring.fetch`.", []),
    ],
)
def test_a_private_name_is_noticed(text, names):
    assert private_names(text) == names


@pytest.mark.parametrize("file", PAGES + EXAMPLES, ids=lambda file: file.name)
def test_docs_and_examples_show_only_public_names(file):
    assert private_names(file.read_text(encoding="utf-8")) == []
