"""A folder that holds all of a captioner: decoders, encoders and the search."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.settings import parse_section
from captionbench.core.storage import StoredFormat, content_digest, file_digest, read_json_if_whole
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.loading import Encoder

EXPORT, EXPORT_FILE = StoredFormat("export", 1), "captioner.json"


@dataclass(frozen=True)
class StoredCaptioner:
    """`shares` is by model file. So is `encoders`, for those that have their weights with them."""

    shares: dict[Path, float]
    search: CaptionSettings = field(default_factory=CaptionSettings)
    encoders: dict[Path, Path] = field(default_factory=dict)


def read_export(folder: Path) -> StoredCaptioner:
    path = folder / EXPORT_FILE
    if (content := read_json_if_whole(path)) is None:
        raise UserError(f"{path} is missing or damaged. Copy all of {folder} again.")
    EXPORT.check(content, path)
    try:
        members = {folder / Path(one["model"]).name: one for one in content["members"]}
        shares = {file: float(one["weight"]) for file, one in members.items()}
        encoders = {file: folder / Path(one["encoder"]).name for file, one in members.items()}
        digests = {folder / name: digest for name, digest in content["sha256"].items()}
        search = parse_section(CaptionSettings, content["search"], "search")
    except (KeyError, TypeError, ValueError, AttributeError, UserError) as error:
        raise UserError(f"{path} is damaged ({error}). Mend it, or export it again.") from error
    for file, digest in digests.items():
        if not file.is_file() or file_digest(file) != digest:
            raise UserError(
                f"{file} {'has changed or is cut short' if file.is_file() else 'is missing'}. "
                f"Copy all of {folder} again. In a git clone, run `git lfs pull`."
            )
    return StoredCaptioner(shares, search, encoders)


def is_export(folder: Path) -> bool:
    """Also if it is only half there."""
    return any((folder / name).is_file() for name in (EXPORT_FILE, "decoder-1.safetensors"))


def write_export(
    folder: Path, members: Iterable[tuple[CaptionModel, Encoder, float]], search: CaptionSettings
) -> None:
    """Each member comes with its share. An encoder that several read is written once."""
    saved: dict[str, Path] = {}
    listed = []
    for number, (model, encoder, share) in enumerate(members, 1):
        if (name := content_digest(model.feature_record)) not in saved:
            saved[name] = encoder.backbone.save(folder / f"encoder-{len(saved) + 1}")
        model.save(file := folder / f"decoder-{number}.safetensors")
        listed.append({"model": file.name, "encoder": saved[name].name, "weight": share})
    # Not those of text files, whose line ends git may change.
    tensors = sorted(folder.rglob("*.safetensors"))
    digests = {file.relative_to(folder).as_posix(): file_digest(file) for file in tensors}
    content = {"members": listed, "search": asdict(search), "sha256": digests}
    EXPORT.write_json(folder / EXPORT_FILE, content)
