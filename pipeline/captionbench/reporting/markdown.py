"""Tables and text as Markdown, which reads well in a terminal too."""

import re
from collections.abc import Iterable

from tabulate import tabulate

from captionbench.reporting.table import BEST, LEVEL_MARK, LEVEL_WITH_BEST, Entry, Table

_STYLES = {BEST: "**{}**", LEVEL_WITH_BEST: LEVEL_MARK + "{}", "": "{}"}


def as_text(text: str) -> str:
    """Escape what Markdown would take for mark-up. An underscore inside a word is not."""
    special = r"[\\`*\[\]>|&~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def markdown_table(table: Table, margins: bool = False) -> str:
    """With `margins`, each score that has an interval shows half of it."""
    body, foot = (
        [[_entry(entry, margins) for entry in row] for row in table.grid(part)]
        for part in (table.rows, table.foot)
    )
    figures = len(table.columns) - table.name_columns
    rule, titles, *rows = tabulate(
        # As headers, the titles would be padded, which a terminal has no room for.
        [list(map(as_text, table.headings)), *body, *([f"*{name}*", *own] for name, *own in foot)],
        tablefmt="pipe",
        disable_numparse=True,
        colalign=["left"] * table.name_columns + ["right"] * figures,
    ).split("\n")
    spaced = re.sub(r"\|-(-+)-:", r"| \1: ", re.sub(r"\|:(-+)-", r"| \1 ", rule))
    return "\n".join([titles, spaced, *rows])


def section(title: str, table: Table) -> str:
    """With the table's notes, each a paragraph."""
    return "\n\n".join([f"## {as_text(title)}", markdown_table(table), *map(as_text, table.notes)])


def bullets(items: Iterable[str]) -> str:
    """The items are Markdown already."""
    return "\n".join(f"- {item}" for item in items)


def document(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _entry(entry: Entry, margins: bool) -> str:
    margin = f" ±{entry.margin}" if margins and entry.interval else ""
    text = _STYLES[entry.mark].format(as_text(entry.text) + margin)
    return text if entry.published is None else f"{text} ({entry.published:.1f})"
