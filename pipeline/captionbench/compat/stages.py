"""What the `stages/` of release 0.1 import, and nothing else does.

An unedited copy is served by the plan. An edited one runs its own code, on these.
"""

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.errors import UserError, some_of
from captionbench.core.storage import content_digest, link_or_copy
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.vocabulary import SPECIAL_WORDS, Vocabulary
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import Params
from captionbench.experiment.rows import EncoderRow
from captionbench.experiment.signs import Signs
from captionbench.experiment.store import Step, Store
from captionbench.runners import stage
from captionbench.scoring.tools import Tools

if TYPE_CHECKING:
    from captionbench.features.cache import FeatureCache

AHEAD_OF_DVC = "CAPTIONBENCH_AHEAD_OF_DVC"
_UNEDITED = "53ab38c397c02da537151de47399d2c49965257929668908ee9e1730aba8497b"
_REMEDY = "Run `dvc repro` to make it again."


@dataclass(frozen=True)
class ProjectFolders:
    root: Path
    ahead_of_dvc: bool = False
    dvc_lock: Path | None = None

    @property
    def work(self) -> Path:
        return Layout(self.root, self.root).work

    def resolve(self, setting: str) -> Path:
        return Layout(self.root, self.root).resolve(setting)

    def progress(self, inputs: object) -> Path:
        return Store(self.work).folder_of(Step("own", {"of": inputs})).with_suffix(".progress")

    def produce(
        self, destination: Path, inputs: object, make: Callable[[Path], None], keep: bool = False
    ) -> None:
        """Have `make` fill a folder, unless one is kept for `inputs`, and link its files."""
        step = Step("own", {"of": inputs}, lambda folder, _: make(folder), str(destination))
        made = Store(self.work).get(step)
        for name in made.files:
            link_or_copy(made.folder / name, destination / name)
        if not keep and not self.ahead_of_dvc:
            shutil.rmtree(made.folder)

    def settle(self) -> None:
        """run.py calls this before it starts a stage."""
        script = Path(sys.argv[0]).resolve()
        if script.name == "run.py" and _digest_of(script.parent) == _UNEDITED:
            stage.main(script.parents[1], self.root, sys.argv[1:])
            raise SystemExit(0)


def make_fingerprints(
    params: Params, tools: Tools, folders: ProjectFolders, stage_folder: Path
) -> dict[str, dict[str, Any]]:
    """Today's, with the settings that those stages read from them, and the digest of their code."""
    found = Signs(params, Layout(folders.root, folders.root), lambda name: None).fingerprints()
    for label, encoder in params.encoders.items():
        is_network = isinstance(encoder, EncoderRow)
        found[f"encoders/{label}"] |= asdict(encoder) if is_network else {"import": asdict(encoder)}
    for label, row in params.decoders.items():
        own = found[f"decoders/{label}"]
        own["name"] = row.name
        if row.self_critical:
            own["self_critical"] = {"settings": asdict(row.self_critical)}
        if label in params.finetune.decoders:
            found[f"finetune/{label}"]["precision"] = row.train.precision
    scoring = {"caption": asdict(params.caption), "score": asdict(params.score)}
    scoring["metrics"] = found["score"]["metrics"]
    found["score"]["scoring"] = scoring | {"stages": _digest_of(stage_folder)}
    found["ensembles"] |= {key: found["score"][key] for key in ("scoring", "finetuned", "code")}
    found["ensembles"]["encoder"] = params.encoder
    return {name: own | {"stages": _digest_of(stage_folder)} for name, own in found.items()}


def check_cache(
    cache: "FeatureCache", label: str, row: Mapping[str, Any], images: Sequence[ImageFile]
) -> None:
    made = {**cache.record, **(cache.record.get("preprocessing") or {})}
    wanted, settings = {"encoder": row.get("name", label)}, row.get("extract", {})
    wanted |= {
        k: settings[k] for k in ("resize", "size", "grid") if settings.get(k, "auto") != "auto"
    }
    if settings and "random" in (settings["weights"], made.get("weights")):
        wanted["weights"] = settings["weights"]
    for key, value in wanted.items():
        if made.get(key) != value:
            name = key if key in ("encoder", "weights") else f"extract.{key}"
            raise UserError(
                f"{cache.path} was made with {name} {made.get(key)}, and this run has {value}. "
                + _REMEDY
            )
    cache.rows_of([image.id for image in images])
    digests = cache.photo_digests()
    if others := [i.id for i in images if digests.get(i.id, i.sha256) != i.sha256]:
        raise UserError(f"{cache.path} was made from other photos as {some_of(others)}. {_REMEDY}")


def check_vocabulary(path: Path, vocabulary: Vocabulary, expected: Vocabulary, of: str) -> None:
    """`path` holds `vocabulary`, and `of` says where the expected one is from."""
    found, wanted = asdict(vocabulary), asdict(expected)
    for key in wanted:
        if found[key] != wanted[key]:
            difference = f"{key} is {found[key]}, not {wanted[key]}"
            if key == "words":
                apart = sorted(set(vocabulary.words) ^ set(expected.words))
                difference = f"{len(vocabulary):,} words against {len(expected):,}, " + (
                    f"with {some_of(apart)} in only one" if apart else "in another order"
                )
            raise UserError(f"{path} has another vocabulary than {of}: {difference}. {_REMEDY}")


def check_words_of(path: Path, vocabulary: Vocabulary, train: Mapping[str, Sequence[str]]) -> None:
    """A vocabulary holds only words of the training captions."""
    unseen = set(vocabulary.words[len(SPECIAL_WORDS) :])
    for text in (text for texts in train.values() for text in texts):
        unseen.difference_update(vocabulary.split(text))
        if not unseen:
            return
    raise UserError(
        f"{path} is of other captions: the training split lacks {some_of(sorted(unseen))}. "
        + _REMEDY
    )


def check_model(path: Path, found: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    for key, value in wanted.items():
        if found[key] != value:
            raise UserError(f"{path} has {key} {found[key]}, where {value} is due. {_REMEDY}")


def _digest_of(stage_folder: Path) -> str:
    files = stage_folder.glob("*.py")
    return content_digest({file.name: file.read_text(encoding="utf-8") for file in files})
