"""Have a ready-made captioner write about the held-out photos."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

from captionbench.captioning.outside import ReadyMade, describe_outside
from captionbench.core.progress import progress_bar
from captionbench.core.storage import read_json_if_whole, write_json
from captionbench.core.transformers_model import TransformersModel
from captionbench.experiment.layout import last_name
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.caption import CAPTIONS_FILE, DESCRIPTION_FILE, CaptionSource
from captionbench.experiment.steps.features import SPEED_FILE
from captionbench.experiment.steps.prepare import Prepare
from captionbench.features.records import Speed, read_speed, write_speed

BY_PHOTO_FILE = "by_photo.json"


@dataclass(eq=False, repr=False)
class WriteCaptions(CaptionSource):
    """Of the scored `split` and the validation split. No photo is captioned twice."""

    kind = "outside"

    prepare: Prepare
    split: str
    given: ReadyMade

    def read_settings(self) -> Inputs:
        signature, precision = self._checkpoint.signature, self.bench.precision("auto")
        return {**asdict(self.given), "captioner": signature, "precision": precision}

    def inputs(self, settings: Inputs) -> Inputs:
        return {**settings, "photos": self.prepare.data.held_out_digest(self.split)}

    def make(self, folder: Path, progress: Path) -> None:
        digests, (texts, earlier) = self.prepare.data.held_out(self.split), self._written_before()
        texts |= _noted(notes := progress / "captions.jsonl")
        new = {digest: image for image, digest in digests.items() if digest not in texts}
        speed = earlier and read_speed(earlier / SPEED_FILE)
        description = earlier and read_json_if_whole(earlier / DESCRIPTION_FILE)
        if new or not description:
            description, own_speed = self._write(new, notes)
            texts |= _noted(notes)
            if len(new) > (speed.images if speed else 0):
                speed = own_speed
        if speed:
            write_speed(folder / SPEED_FILE, speed)
        write_json(folder / BY_PHOTO_FILE, {digest: texts[digest] for digest in digests.values()})
        write_json(folder / CAPTIONS_FILE, {image: texts[own] for image, own in digests.items()})
        write_json(folder / DESCRIPTION_FILE, description)

    def speed(self) -> Speed | None:
        found = self.bench.store.find(self.key())
        return read_speed(found.folder / SPEED_FILE) if found else None

    def seconds(self) -> float:
        texts, earlier = self._written_before()
        if not earlier or not (speed := read_speed(earlier / SPEED_FILE)):
            raise LookupError("Its rate is known only once it has run.")
        return (
            len(set(self.prepare.data.held_out(self.split).values()) - texts.keys())
            / speed.images_per_second
        )

    def _write(self, photos: dict[str, str], notes: Path) -> tuple[Inputs, Speed]:
        """Add each caption to `notes` as it comes. `photos` has their ids, by digest."""
        from captionbench.captioning.ready_made import ReadyCaptioner
        from captionbench.features.extraction import device_name

        given, precision = self.given, self.settings["precision"]
        captioner = ReadyCaptioner(self._checkpoint, given, self.bench.runtime.device, precision)
        notes.parent.mkdir(exist_ok=True)
        started, bar = perf_counter(), progress_bar(f"caption {self.label}", len(photos), "image")
        with notes.open("a") as file, bar:
            for digest, image in photos.items():
                text = captioner.caption(self.prepare.data.photos[image])
                print(f"\n{json.dumps([digest, text])}", file=file, flush=True)
                bar.update()
        rate = len(photos) / (perf_counter() - started)
        how = {"prompt": captioner.prompt, "processor": given.processor, "precision": precision}
        description = describe_outside(self._checkpoint.signature, captioner.parameters, how)
        description["search"] = {"beam": 1, "max_tokens": given.max_tokens}
        return description, Speed(rate, len(photos), device_name(captioner.device), precision)

    def _written_before(self) -> tuple[dict[str, str], Path | None]:
        """Its captions by each photo's digest, and the newest folder that has some."""
        store, own = self.bench.store, {**self.key().inputs, "photos": None}
        stored = [] if store.forces(self.kind) else store.finished(self.kind)
        folders = [one.folder for one in stored if {**one.key.inputs, "photos": None} == own]
        files = (read_json_if_whole(folder / BY_PHOTO_FILE) or {} for folder in folders)
        return {k: text for file in files for k, text in file.items()}, next(iter(folders), None)

    @property
    def _checkpoint(self) -> TransformersModel:
        place = self.given.checkpoint
        return self.bench.transformers_model(place, last_name(place), f"variants.{self.label}")


def _noted(notes: Path) -> dict[str, str]:
    """The last line may be cut short, if a run was stopped."""
    texts = {}
    for line in notes.read_text().splitlines() if notes.is_file() else ():
        with suppress(ValueError):
            digest, text = json.loads(line)
            texts[digest] = text
    return texts
