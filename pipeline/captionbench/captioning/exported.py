"""A folder that holds all of a captioner: decoders, encoders and the search."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from captionbench.captioning.own_encoder import encoder_keys
from captionbench.core.errors import UserError
from captionbench.core.settings import parse_section
from captionbench.core.storage import StoredFormat, file_digest, read_json_if_whole
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.pretrained.lora import MERGED, Lora
from captionbench.decoders.pretrained.merged import check_merged, write_merged
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.loading import Encoder
from captionbench.encoders.origins import BETWEEN_PARTS

EXPORT, EXPORT_FILE = StoredFormat("export", 1), "captioner.json"
# Servers take every file in the folder that ends in .safetensors for a part of the weights.
TUNED_FILE = "decoder.tensors"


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
    return any(
        (folder / name).is_file() for name in (EXPORT_FILE, TUNED_FILE, "decoder-1.safetensors")
    )


def write_export(
    folder: Path,
    members: Sequence[tuple[CaptionModel, float]],
    encoders: Mapping[str, Encoder],
    search: CaptionSettings,
) -> None:
    """Each member comes with its share. `encoders` is by their `encoder_keys`."""
    model = members[0][0]
    if isinstance(model.decoder, Lora):
        (encoder,) = encoders.values()
        _write_tuned(folder, model, model.decoder, encoder, search)
        return
    saved = {
        key: encoder.backbone.save(folder / f"encoder-{number}").name
        for number, (key, encoder) in enumerate(encoders.items(), 1)
    }
    listed = []
    for number, (model, share) in enumerate(members, 1):
        names = BETWEEN_PARTS.join(saved[key] for key in encoder_keys(model))
        model.save(file := folder / f"decoder-{number}.safetensors")
        listed.append({"model": file.name, "encoder": names, "weight": share})
    _write_listing(folder, listed, search)


def _write_tuned(
    folder: Path, model: CaptionModel, decoder: Lora, encoder: Encoder, search: CaptionSettings
) -> None:
    """The folder itself is then the encoder's, and holds the decoder's base."""
    write_merged(folder, decoder, search)
    check_merged(folder, decoder, encoder, search)
    model.save(folder / TUNED_FILE, replace(decoder.config, base=MERGED))
    listed = [{"model": TUNED_FILE, "encoder": ".", "weight": 1.0}]
    _write_listing(folder, listed, search, prompt=decoder.settings.prompt)


def _write_listing(
    folder: Path, listed: Sequence[object], search: CaptionSettings, **more: str
) -> None:
    # Not those of text files, whose line ends git may change.
    tensors = sorted(folder.rglob("*tensors"))
    digests = {file.relative_to(folder).as_posix(): file_digest(file) for file in tensors}
    content = {"members": listed, "search": asdict(search), **more, "sha256": digests}
    EXPORT.write_json(folder / EXPORT_FILE, content)
