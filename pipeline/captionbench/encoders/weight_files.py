"""Find an encoder's weights on disk, and say where to get those that are not there."""

import glob
import re
from pathlib import Path

from captionbench.core.errors import UserError, some_of
from captionbench.encoders.registry import HUB_PREFIX, check_encoder, source_module

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class NoWeights(UserError):
    """Its advice is for `extract.weights`. A command without that setting has `problem` alone."""

    def __init__(self, problem: str, name: str, folder: Path, then: str) -> None:
        super().__init__(problem, name, folder, then)
        self.problem = problem
        self._advice = f"{how_to_supply(name, folder)} {then}\n{how_to_mix(name)}"

    def __str__(self) -> str:
        return f"{self.problem} {self._advice}"


def find_weights(place: Path, name: str) -> Path:
    """The file in `place`, or `place` itself. For an `hf:` encoder it is a folder."""
    if place.is_file() and not name.startswith(HUB_PREFIX):
        return place
    if place.suffix in WEIGHT_SUFFIXES and not place.is_dir():
        cause = f"is a file, but {name} needs a folder" if place.exists() else "does not exist"
        raise UserError(f"extract.weights names {place}, which {cause}. Check the path.")
    found = _hub_folders(place, name) if name.startswith(HUB_PREFIX) else _files(place, name)
    if len(found) > 1:
        raise UserError(
            f"{place} has several sets of weights for {name}: "
            f"{some_of([path.relative_to(place) for path in found])}. Keep one, or give each a "
            "variant whose extract.weights is its path."
        )
    if not found:
        problem = "has no weights" if place.is_dir() else "is no folder with weights"
        others = "The other values of extract.weights are pretrained and random."
        raise NoWeights(
            f"extract.weights names {place}, which {problem} for {name}.", name, place, others
        )
    return found[0]


def weight_file_names(found: Path) -> tuple[Path, list[str]]:
    """A folder, and the files in it that make up what `find_weights` found."""
    if found.is_file():
        return found.parent, [found.name]
    return found, sorted(file.name for file in found.iterdir() if file.is_file())


def how_to_supply(name: str, folder: Path) -> str:
    origin = check_encoder(name)
    address = source_module(origin.source).address(origin.model)
    if origin.source == "transformers":
        return f"Save the files of {address} in {folder / origin.model}."
    if address is None:
        return f"None are published: save your own state dict as {folder / name}.pth."
    suffix = ".safetensors" if address.endswith(".safetensors") else ".pth"
    check = ""
    if digits := re.search(r"-([0-9a-f]{8})\.pth$", address):  # as torch.hub names a file
        check = f" Its SHA-256 must begin with {digits[1]}."
    return f"Download {address} and save it as {folder / name}{suffix}.{check}"


def how_to_mix(name: str) -> str:
    return (
        "The folder must serve every encoder in the table; in `dvc exp run`, -S 'compare=[]' drops "
        "the others. To let them download theirs, keep extract.weights at pretrained and list a "
        f"variant: `mine: {{encoder: '{name}', extract: {{weights: FOLDER}}}}`."
    )


def _files(folder: Path, name: str) -> list[Path]:
    named = [folder / f"{name}{suffix}" for suffix in WEIGHT_SUFFIXES]
    # As torch.hub names its downloads, and as a repository of the Hugging Face hub is laid out.
    downloaded = [
        *sorted(folder.glob(f"{glob.escape(name)}-{'[0-9a-f]' * 8}*.pth")),
        folder / name / "model.safetensors",
    ]
    return [file for file in named if file.is_file()] or [f for f in downloaded if f.is_file()]


def _hub_folders(folder: Path, name: str) -> list[Path]:
    repository = Path(name.removeprefix(HUB_PREFIX))
    places = (folder / repository, folder / repository.name, folder)
    return [place for place in places if (place / "config.json").is_file()][:1]
