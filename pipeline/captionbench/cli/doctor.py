"""`captionbench doctor`: what is missing here, and how to mend it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from captionbench.core.errors import exit_on_user_error


def doctor(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of {name, ok, finding, remedy} alone.")
    ] = False,
) -> None:
    """Check git, DVC, Java, the parser, the device, weights and disk. The status is 1 on a gap."""
    from captionbench.datasets.problems import printable
    from captionbench.project.doctor.machine import check_machine
    from captionbench.project.doctor.project import check_project

    checks = []
    with exit_on_user_error():
        for group in (check_machine(), check_project(Path.cwd())):
            for check in group:
                checks.append(check)
                if not as_json:
                    state = "ok" if check.ok else "GAP"
                    print(f"{state:<4}{check.name:<9}{printable(check.finding)}", flush=True)
                    if check.remedy:
                        print(f"{'':<13}Run: {check.remedy}", flush=True)
    gaps = sum(not check.ok for check in checks)
    if as_json:
        print(json.dumps(list(map(asdict, checks)), indent=2))
    else:
        print(f"\n{gaps} gap(s) to mend." if gaps else "\nAll is in place.")
    raise typer.Exit(min(gaps, 1))
