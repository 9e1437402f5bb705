"""A folder that holds all of a captioner: decoders, encoders and the search."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from captionbench.captioning.own_encoder import encoder_keys
from captionbench.core.errors import UserError
from captionbench.core.settings import parse_section
from captionbench.core.storage import StoredFormat, file_digest, read_json_if_whole
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.loading import Encoder
from captionbench.encoders.origins import BETWEEN_PARTS

EXPORT, EXPORT_FILE = StoredFormat("export", 1), "captioner.json"


@dataclass(frozen=True)
class StoredCaptioner:
    """`shares` is by model file. So is `encoders`, for those that have their weights with them."""

    shares: dict[Path, float]
    search: CaptionSettings = field(default_factory=CaptionSettings)
    encoders: dict[Path, list[Path]] = field(default_factory=dict)


def read_export(folder: Path) -> StoredCaptioner:
    path = folder / EXPORT_FILE
    if (content := read_json_if_whole(path)) is None:
        raise UserError(f"{path} is missing or damaged. Copy all of {folder} again.")
    EXPORT.check(content, path)
    try:
        members = {folder / Path(one["model"]).name: one for one in content["members"]}
        shares = {file: float(one["weight"]) for file, one in members.items()}
        encoders = {
            file: [folder / Path(name).name for name in one["encoder"].split(BETWEEN_PARTS)]
            for file, one in members.items()
        }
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
    folder: Path,
    members: Iterable[tuple[CaptionModel, float]],
    encoders: Mapping[str, Encoder],
    search: CaptionSettings,
) -> None:
    """Each member comes with its share. `encoders` is by their `encoder_keys`."""
    saved = {
        key: encoder.backbone.save(folder / f"encoder-{number}").name
        for number, (key, encoder) in enumerate(encoders.items(), 1)
    }
    listed = []
    for number, (model, share) in enumerate(members, 1):
        names = BETWEEN_PARTS.join(saved[key] for key in encoder_keys(model))
        model.save(file := folder / f"decoder-{number}.safetensors")
        listed.append({"model": file.name, "encoder": names, "weight": share})
    # Not those of text files, whose line ends git may change.
    tensors = sorted(folder.rglob("*.safetensors"))
    digests = {file.relative_to(folder).as_posix(): file_digest(file) for file in tensors}
    content = {"members": listed, "search": asdict(search), "sha256": digests}
    EXPORT.write_json(folder / EXPORT_FILE, content)
