"""One finding."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`remedy` is a command. It is empty where the finding itself says what to change."""

    name: str
    ok: bool
    finding: str
    remedy: str = ""
