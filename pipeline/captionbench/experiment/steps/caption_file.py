"""Read the captions that some other captioner wrote into a file."""

from dataclasses import dataclass
from pathlib import Path

from captionbench.captioning.outside import CaptionFiles, describe_outside
from captionbench.core.errors import UserError, some_of
from captionbench.core.storage import file_digest, write_json
from captionbench.datasets.settings import DataSettings
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.caption import CAPTIONS_FILE, DESCRIPTION_FILE, CaptionSource
from captionbench.experiment.steps.prepare import Prepare
from captionbench.features.records import Speed


@dataclass(eq=False, repr=False)
class ReadCaptions(CaptionSource):
    """Of the scored `split`, and of the validation split unless the file lacks that."""

    kind = "outside"

    prepare: Prepare
    split: str
    given: CaptionFiles
    file: str

    def read_settings(self) -> Inputs:
        if not (path := self.bench.layout.resolve(self.file)).is_file():
            raise UserError(
                f"variants.{self.label}.captions names {path}, which is no file. Check the path."
            )
        return {
            "captioner": path.name,
            "file": self.bench.file_digests(path.parent, [path.name])[path.name],
            "columns": [self.given.image_column, self.given.caption_column],
            "parameters": self.given.parameters,
        }

    def inputs(self, settings: Inputs) -> Inputs:
        return {**settings, "photos": self.prepare.data.held_out_digest(self.split)}

    def make(self, folder: Path, progress: Path) -> None:
        data, path = self.prepare.data, self.bench.layout.resolve(self.file)
        given = self._read(path)
        for split in dict.fromkeys([self.split, "val"]):
            due = data.captions(split)
            missing = [image for image in due if image not in given]
            if missing and (split == self.split or len(missing) < len(due)):
                raise UserError(
                    f"variants.{self.label}: {path} has no caption for {len(missing):,} of the "
                    f"{len(due):,} {split} photos: {some_of(missing)}. Add them; "
                    f"{data.folder / split}.json lists the photos."
                )
        source = f"{path.name} sha256:{file_digest(path)[:12]}"
        self.check_unchanged(self.file)
        wanted = data.held_out(self.split)
        write_json(folder / CAPTIONS_FILE, {one: given[one] for one in wanted if one in given})
        description = describe_outside(source, self.given.parameters, {})
        write_json(folder / DESCRIPTION_FILE, {**description, "search": {}})

    def speed(self) -> Speed | None:
        return Speed(self.given.speed, 0, "as given", "") if self.given.speed else None

    def _read(self, path: Path) -> dict[str, str]:
        from captionbench.scoring.coco_files import ReferenceFile, read_results

        data, given = self.prepare.data, self.given
        known = {i: t for s in ("train", "val", "test") for i, t in data.captions(s).items()}
        columns = DataSettings(
            image_column=given.image_column, caption_columns=given.caption_column
        )
        try:
            references = ReferenceFile("the data", known, {})
            return read_results(path, references, columns=columns, others_too=True)
        except UserError as error:
            message = str(error).replace("--result-column", "caption_column")
            message = message.replace("--result-image-column", "image_column")
            raise UserError(f"variants.{self.label}: {message}") from None
