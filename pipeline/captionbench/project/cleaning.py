"""What the store holds, and freeing what no present output is."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tabulate import tabulate

from captionbench.core.storage import remove_folder
from captionbench.experiment.adoption import adopt
from captionbench.experiment.inputs import Features
from captionbench.experiment.plan import Plan
from captionbench.experiment.store import Finished, Store

GROUPS = {
    "Features": ("extract", "extract_tuned"),
    "Models": ("train", "self_critical", "finetune"),
    "Photos copied from shards": ("photos",),
    "Large photos, decoded": ("pixels",),
    "Data, captions and scores": (
        "prepare",
        "caption",
        "outside",
        "weigh",
        "metric",
        "score",
        "lines",
    ),
}


def clean_store(plan: Plan, dry_run: bool) -> str:
    """Returns what to tell the user."""
    store, outputs = plan.store, adopt(plan)
    kept = {found.folder for found in (*outputs, *_joined_into(outputs, store))}
    folders = [path for path in store.paths() if path.is_dir()]
    rows = []
    for title, kinds in GROUPS.items():
        own = [folder for folder in folders if folder.parent.name in kinds]
        spare = [folder for folder in own if folder not in kept]
        rows.append([title, len(own), _size(own), len(spare), _size(spare)])
    # Release 0.1 kept its scores and unfinished work here.
    older = [path for path in plan.layout.work.glob(f"{'[0-9a-f]' * 32}*") if path.is_dir()]
    spare = [folder for folder in folders if folder not in kept] + older
    lines = [
        f"The store is {store.root}.\n",
        tabulate(
            rows, ["Kind", "Held", "Size", "Not in use", "Size"], colalign=["left", *["right"] * 4]
        ),
        f"\n{'Would free' if dry_run else 'Freed'} {_size(spare, links=1)}.",
    ]
    if any(file.stat().st_nlink > 1 for folder in spare for file in _files(folder)):
        lines.append(
            "The rest is also linked from elsewhere, such as DVC's cache, from which `dvc gc -w` "
            "drops all that the present settings do not use."
        )
    if not dry_run:
        store.remove_all_but(kept)
        for folder in older:
            remove_folder(folder)
    return "\n".join(lines)


def _joined_into(outputs: Iterable[Finished], store: Store) -> Iterator[Finished]:
    """The files of encoders side by side. They are no outputs, but spare extracting old photos."""
    joined = [Features.read(one.folder) for one in outputs if "parts" in one.step.inputs]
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
    return f"{sum(sizes.values()) / 1e6:,.1f} MB"
