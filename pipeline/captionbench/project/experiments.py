"""Two DVC experiments, or commits, as the systems of a comparison."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.captioning.members import Member
from captionbench.captioning.outside import OUTSIDE
from captionbench.core.errors import UserError, warn
from captionbench.core.storage import content_digest
from captionbench.experiment.label_paths import as_path
from captionbench.experiment.layout import Layout, result_folder
from captionbench.reporting.choice import ranked_rows
from captionbench.reporting.rows import Row

WORKSPACE = "workspace"
Runs = list[list[dict[str, str]]]  # COCO's results, for each seed


@dataclass(frozen=True)
class Experiment:
    """`references` are COCO's. `rows` has each single model's runs, from the best on validation."""

    name: str
    references: dict[str, Any]
    rows: dict[Row, Runs]


def as_systems(root: Path, names: Sequence[str]) -> tuple[dict[str, Any], dict[str, Runs]]:
    """The references, and from each experiment the best on validation of the rows that changed."""
    experiments = [_read(root, name) for name in names]
    digests = [set(map(content_digest, one.rows.values())) for one in experiments]
    in_all, systems = set.intersection(*digests), {}
    for one in experiments:
        changed = (row for row, runs in one.rows.items() if content_digest(runs) not in in_all)
        row = next(changed, next(iter(one.rows)))
        systems[f"{one.name} ({row.name})"] = one.rows[row]
    first, *others = (_by_image(one.references) for one in experiments)
    shared = {image for image in first if all(own.get(image) == first[image] for own in others)}
    if len(shared) < 2:
        raise UserError(
            f"{' and '.join(names)} were scored on other photos or references, so they cannot be "
            "compared. Run them on the same data, with the same score.split."
        )
    if any(len(own) > len(shared) for own in (first, *others)):
        warn(f"Only the {len(shared):,} photos that they share, with the same references, count.")

    def kept(records: list[dict[str, Any]], key: str = "image_id") -> list[dict[str, Any]]:
        return [record for record in records if record[key] in shared]

    references = experiments[0].references
    references["images"] = kept(references["images"], "id")
    references["annotations"] = kept(references["annotations"])
    return references, {name: list(map(kept, runs)) for name, runs in systems.items()}


def _read(root: Path, name: str) -> Experiment:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    def read(*places: Path) -> Any:
        place = next((own for own in places if files.exists(f"/{own.as_posix()}")), places[0])
        return json.loads(files.cat_file(f"/{place.as_posix()}"))

    try:
        files = DVCFileSystem(str(root), rev=None if name == WORKSPACE else name)
        files.repo  # noqa: B018  # which is when the name is looked up
    except DvcException:
        raise UserError(
            f"'{name}' is no file, and no experiment or commit of {root}. Check the path, or see "
            "the names with `dvc exp list --all`."
        ) from None
    layout = Layout(Path(), Path())
    try:
        cells = ranked_rows(read(layout.metrics / "provenance.json")["cells"])
        rows = {
            row: [read(*_places(layout, Member(*row, n))) for n in sorted(c["seed"] for c in own)]
            for row, own in cells.items()
        }
        split = next(iter(cells.values()))[0]["split"]
        references = read(layout.prepared / f"{split}.json")
        groups = read(layout.prepared / "groups.json")["groups"]
    except (OSError, DvcException) as error:
        raise UserError(
            f"The results of {name} cannot be read ({error}). Fetch them with `dvc exp pull` or "
            "`dvc fetch`, or run it again. A commit has results only if it holds their dvc.lock."
        ) from None
    if split != "test":
        warn(
            f"{name} was scored on validation photos, which chose its model, so its score is high."
        )
    for image in (image for image in references["images"] if image["id"] in groups):
        image["group"] = groups[image["id"]]
    return Experiment(name, references, rows)


def _places(layout: Layout, cell: Member) -> list[Path]:
    folders = [result_folder(side, cell) for side in (*layout.sides, layout.follow_up)]
    if cell.decoder == OUTSIDE:
        folders.insert(0, layout.outside / as_path(cell.encoder) / f"seed{cell.seed}")
    return [folder / "captions.json" for folder in folders]


def _by_image(references: Mapping[str, Any]) -> dict[str, list[str]]:
    captions: dict[str, list[str]] = {}
    for annotation in references["annotations"]:
        captions.setdefault(annotation["image_id"], []).append(annotation["caption"])
    return captions
