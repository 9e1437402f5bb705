"""What the store holds, and freeing what no present output is."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tabulate import tabulate

from captionbench.core.disk import size_text
from captionbench.core.storage import remove_folder
from captionbench.experiment.best_model import models_of, reported_run
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.features import FEATURE_KINDS, Features
from captionbench.experiment.store.keeping import Finished, Store
from captionbench.experiment.store.old_keys import MODEL_KINDS
from captionbench.experiment.store.restoring import restore
from captionbench.experiment.workbench import Workbench

TITLES = {
    **dict.fromkeys(FEATURE_KINDS, "Features"),
    **dict.fromkeys(MODEL_KINDS, "Models"),
    "photos": "Photos copied from shards",
    "pixels": "Large photos, decoded",
}
OF_OTHER_KINDS = "Data, captions and scores"


def clean_store(bench: Workbench, dry_run: bool, of_all_projects: bool = False) -> str:
    """Returns what to tell the user."""
    store, user = bench.store, bench.store.user
    with user.alone() as is_alone:
        kept = _in_use(bench)
        unused = {path.with_suffix("") for path in _paths(store)} - kept
        spare = {
            folder
            for folder in unused
            if of_all_projects or folder.parent.name == "pixels" or user.is_the_only_user(folder)
        }
        # Release 0.1 kept its scores and unfinished work here.
        older = [path for path in bench.layout.work.glob(f"{'[0-9a-f]' * 32}*") if path.is_dir()]
        lines = [f"The store is {store.root}.\n", f"{_contents(store, spare)}\n"]
        if not is_alone:
            lines.append("Nothing can be freed while a run uses the store. Try again after it.")
            return "\n".join(lines)
        freed = _folders(store, spare) + older
        lines.append(f"{'Would free' if dry_run else 'Freed'} {_size(freed, links=1)}.")
        is_linked = any(file.stat().st_nlink > 1 for folder in freed for file in _files(folder))
        if is_linked and (bench.layout.home / ".dvc").is_dir():
            lines.append(
                "The rest is also linked from elsewhere, such as DVC's cache, from which "
                "`dvc gc -w` drops all that the present settings do not use."
            )
        if others := _folders(store, unused - spare):
            lines.append(
                f"Other projects may need {_size(others)}, which stay. If they have gone, add "
                "--all-projects."
            )
        if not dry_run:
            for folder in spare:
                store.remove(folder)
            for folder in unused:
                user.forget(folder)
            for folder in older:
                remove_folder(folder)
    return "\n".join(lines)


def _in_use(bench: Workbench) -> set[Path]:
    """The outputs, and the report's models, which a DVC run that failed has taken from them."""
    outputs = restore(bench)
    models = (one.folder for one in bench.store.finished(*MODEL_KINDS))
    run = reported_run(bench.layout)
    reported = models_of([*run["cells"], *filter(None, [run.get("final")])], models)
    return {*reported, *(one.folder for one in (*outputs, *_joined_into(outputs, bench.store)))}


def _paths(store: Store) -> list[Path]:
    kinds, classes = {*TITLES, "metric"}, PlanStep.__subclasses__()
    for step in classes:  # which grows as it is read
        classes += step.__subclasses__()
    return store.paths(kinds | {step.kind for step in classes if hasattr(step, "kind")})


def _contents(store: Store, spare: Collection[Path]) -> str:
    held = [path for path in _paths(store) if path.is_dir()]
    unused, rows = _folders(store, spare), []
    for title in dict.fromkeys([*TITLES.values(), OF_OTHER_KINDS]):
        own, free = (
            [one for one in some if TITLES.get(one.parent.name, OF_OTHER_KINDS) == title]
            for some in (held, unused)
        )
        rows.append([title, len(own), _size(own), len(free), _size(free)])
    headings = ["Kind", "Held", "Size", "Not in use", "Size"]
    return tabulate(rows, headings, colalign=["left", *["right"] * 4])


def _folders(store: Store, steps: Collection[Path]) -> list[Path]:
    """Those of these steps' finished and unfinished work."""
    return [path for path in _paths(store) if path.is_dir() and path.with_suffix("") in steps]


def _joined_into(outputs: Iterable[Finished], store: Store) -> Iterator[Finished]:
    """The files of encoders side by side. They are no outputs, but spare extracting old photos."""
    joined = [Features.read(one.folder) for one in outputs if "parts" in one.key.inputs]
    for found in store.finished("extract") if joined else ():
        own = Features.read(found.folder)
        if any(own.record in one.record["parts"] and own.photos == one.photos for one in joined):
            yield found


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _size(folders: Iterable[Path], links: float = float("inf")) -> str:
    """Of the files that have at most so many names."""
    found = (file.stat() for folder in folders for file in _files(folder))
    sizes = {status.st_ino: status.st_size for status in found if status.st_nlink <= links}
    return size_text(sum(sizes.values()))
