"""Text in a CSV file that a spreadsheet shows as text."""

import re

# A negative integer is a number to a spreadsheet, not a formula.
_FORMULA = re.compile(r"(?!-[0-9]+\Z)(\s*[=+\-@]|[\t\r\n])")


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
