"""How near `captionbench plan` comes to the time that each step of a run then takes."""

import argparse
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from tabulate import tabulate

from captionbench.core.process import tune_process
from captionbench.experiment.forecast import schedule_of
from captionbench.experiment.params import overridden
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.run_folder import opened


def seconds_taken(plan: Plan) -> dict[tuple[str, str], float]:
    """By stage and name."""
    taken = defaultdict[tuple[str, str], float](float)
    for task in plan.tasks:
        started = perf_counter()
        task.do()
        taken[task.stage, task.name] += perf_counter() - started
    return taken


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.estimates", description=__doc__)
    parser.add_argument("data")
    parser.add_argument("-S", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    tune_process()
    with (
        TemporaryDirectory() as out,
        redirect_stdout(sys.stderr),
        opened(options.data, overridden({}, options.S), out) as run,
        planned(*run) as plan,
    ):
        plan.prepare.output()  # Reading the data is no part of the measuring.
        started = perf_counter()
        steps = schedule_of(plan)
        planning, taken = perf_counter() - started, seconds_taken(plan)
    rows: list[list[Any]] = [
        [f"{step['stage']} {step['name']}", step["seconds"], taken[step["stage"], step["name"]]]
        for step in steps
    ]
    rows.append(["In all", *(sum(row[column] for row in rows) for column in (1, 2))])
    headings = ["Step", "Foreseen, s", "Taken, s", "Ratio"]
    lines = [[*row, row[1] / row[2]] for row in rows]
    print(tabulate(lines, headings, "pipe", floatfmt=("", ".0f", ".0f", ".2f")))
    print(f"\nThe plan took {planning:.0f} s.")


if __name__ == "__main__":
    main()
