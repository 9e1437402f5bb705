"""The steps that give an outside row its captions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from captionbench.captioning.outside import CaptionFiles, ReadyMade, describe_outside
from captionbench.core.errors import UserError, some_of
from captionbench.core.progress import progress_bar
from captionbench.core.storage import content_digest, file_digest, read_json_if_whole, write_json
from captionbench.datasets.settings import DataSettings
from captionbench.experiment.inputs import CAPTIONS_FILE, DESCRIPTION_FILE, SPEED_FILE
from captionbench.experiment.plan import Plan
from captionbench.experiment.store import Step
from captionbench.features.records import Speed, read_speed, write_speed

KIND, BY_PHOTO_FILE = "outside", "by_photo.json"


def outside_captions(plan: Plan, label: str, run: int) -> Step:
    """Of the scored split, and of the validation split unless a file lacks that."""
    row, sign = plan.params.outside[label], plan.signs.outside(label, run)
    digests = wanted_photos(plan)

    def make(folder: Path, progress: Path) -> None:
        if isinstance(row, CaptionFiles):
            captions, description = _read(plan, label, row, run)
            plan.check_unchanged(row.files[run], lambda signs: signs.outside(label, run))
        else:
            captions, description = _write(plan, label, row, folder, progress)
        write_json(folder / CAPTIONS_FILE, captions)
        write_json(folder / DESCRIPTION_FILE, description)

    scored = list(plan.data.captions(plan.params.score.split))
    return Step(KIND, {**sign, "photos": content_digest([digests, scored])}, make, label)


def wanted_photos(plan: Plan) -> dict[str, str]:
    """Their digests, by id."""
    data, split = plan.data, plan.params.score.split
    held_out = {*data.captions("val"), *data.captions(split)}
    return {image.id: image.sha256 for image in data.images if image.id in held_out}


def written_before(plan: Plan, label: str) -> tuple[dict[str, str], Path | None]:
    """This captioner's captions by each photo's digest, and the newest folder that has some."""
    sign = plan.signs.outside(label, 0)
    folders = [
        found.folder
        for found in ([] if plan.store.forces(KIND) else plan.store.finished(KIND))
        if all(found.step.inputs.get(key) == value for key, value in sign.items())
    ]
    files = (read_json_if_whole(folder / BY_PHOTO_FILE) or {} for folder in folders)
    return {k: text for file in files for k, text in file.items()}, next(iter(folders), None)


def speed_of(plan: Plan, label: str) -> Speed | None:
    if isinstance(row := plan.params.outside[label], CaptionFiles):
        return Speed(row.speed, 0, "as given", "") if row.speed else None
    found = plan.store.find(outside_captions(plan, label, 0))
    return read_speed(found.folder / SPEED_FILE) if found else None


def _read(
    plan: Plan, label: str, row: CaptionFiles, run: int
) -> tuple[dict[str, str], dict[str, Any]]:
    from captionbench.scoring.coco_files import ReferenceFile, read_results

    data, path = plan.data, plan.layout.resolve(row.files[run])
    known = {i: t for split in ("train", "val", "test") for i, t in data.captions(split).items()}
    columns = DataSettings(image_column=row.image_column, caption_columns=row.caption_column)
    references = ReferenceFile("the data", known, {})
    try:
        given = read_results(path, references, columns=columns, others_too=True)
    except UserError as error:
        message = str(error).replace("--result-column", "caption_column")
        message = message.replace("--result-image-column", "image_column")
        raise UserError(f"variants.{label}: {message}") from None
    for split in dict.fromkeys([plan.params.score.split, "val"]):
        missing = [image for image in data.captions(split) if image not in given]
        if missing and (
            split == plan.params.score.split or len(missing) < len(data.captions(split))
        ):
            raise UserError(
                f"variants.{label}: {path} has no caption for {len(missing):,} of the "
                f"{len(data.captions(split)):,} {split} photos: {some_of(missing)}. Add them; "
                f"{data.folder / split}.json lists the photos."
            )
    source = f"{path.name} sha256:{file_digest(path)[:12]}"
    captions = {image: given[image] for image in wanted_photos(plan) if image in given}
    return captions, {**describe_outside(source, row.parameters, {}), "search": {}}


def _write(
    plan: Plan, label: str, row: ReadyMade, folder: Path, progress: Path
) -> tuple[dict[str, str], dict[str, Any]]:
    digests, (texts, earlier) = wanted_photos(plan), written_before(plan, label)
    texts |= _noted(notes := progress / "captions.jsonl")
    new = {digest: image for image, digest in digests.items() if digest not in texts}
    speed = earlier and read_speed(earlier / SPEED_FILE)
    description = earlier and read_json_if_whole(earlier / DESCRIPTION_FILE)
    if new or not description:
        from captionbench.captioning.ready_made import ReadyCaptioner
        from captionbench.features.extraction import device_name

        checkpoint = plan.signs.checkpoint(row.checkpoint, f"variants.{label}")
        precision = plan.signs.outside(label, 0)["precision"]
        captioner = ReadyCaptioner(checkpoint, row, plan.params.runtime.device, precision)
        progress.mkdir(exist_ok=True)
        started = perf_counter()
        with notes.open("a") as file, progress_bar(f"caption {label}", len(new), "image") as bar:
            for digest, image in new.items():
                texts[digest] = captioner.caption(plan.data.photos[image])
                print(f"\n{json.dumps([digest, texts[digest]])}", file=file, flush=True)
                bar.update()
        if len(new) > (speed.images if speed else 0):
            rate = len(new) / (perf_counter() - started)
            speed = Speed(rate, len(new), device_name(captioner.device), precision)
        how = {"prompt": captioner.prompt, "processor": row.processor, "precision": precision}
        description = describe_outside(checkpoint.signature, captioner.parameters, how)
        description["search"] = {"beam": 1, "max_tokens": row.max_tokens}
    if speed:
        write_speed(folder / SPEED_FILE, speed)
    write_json(folder / BY_PHOTO_FILE, {digest: texts[digest] for digest in digests.values()})
    return {image: texts[digest] for image, digest in digests.items()}, description


def _noted(notes: Path) -> Mapping[str, str]:
    """What a run that was stopped had written. Its last line may be cut short."""
    texts = {}
    for line in notes.read_text().splitlines() if notes.is_file() else ():
        with suppress(ValueError):
            digest, text = json.loads(line)
            texts[digest] = text
    return texts
