"""Trying each way to get a tool, and remembering a failure."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from captionbench.core.installation import setup_command


class FetchError(Exception):
    """One way to get a tool failed. The message is for the log."""


@dataclass(frozen=True)
class WantedTool:
    key: str
    title: str
    is_present: Callable[[], bool]
    # By name, in the order to try them. Each is given an empty folder to work in.
    routes: Mapping[str, Callable[[Path], None]]


def fetch_missing(tools: Iterable[WantedTool], venv: Path, *, retry: bool) -> None:
    for tool in tools:
        failure_log = venv / f"fetch-{tool.key}-failed.log"
        if tool.is_present():
            failure_log.unlink(missing_ok=True)
        elif retry or not failure_log.exists():
            _fetch(tool, venv, failure_log)


def _fetch(tool: WantedTool, venv: Path, failure_log: Path) -> None:
    failures = []
    for name, route in tool.routes.items():
        print(f"Fetching {tool.title} with {name} ...", flush=True)
        try:
            _run_in_empty_folder(route, venv / f"fetch-{tool.key}")
        except (FetchError, OSError) as error:
            failures.append(f"{name}: {error}\n")
            continue
        if tool.is_present():
            failure_log.unlink(missing_ok=True)
            print(f"Installed {tool.title}.")
            return
        failures.append(f"{name}: it was installed, but does not work.\n")
    failure_log.write_text("\n".join(failures), encoding="utf-8")
    print(
        f"Could not fetch {tool.title}; carrying on without it. "
        f"`{setup_command()}` tries again; the causes are in {failure_log}."
    )


def _run_in_empty_folder(route: Callable[[Path], None], scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a set-up that was killed.
    scratch.mkdir()
    try:
        route(scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
