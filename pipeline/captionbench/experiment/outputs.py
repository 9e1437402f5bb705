"""Which files of a project are our outputs. Only those are ever replaced or removed."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from captionbench.core.errors import UserError, some_of
from captionbench.core.named_outputs import EMPTIED_BY_RUNS
from captionbench.core.storage import carries_a_format, link_or_copy, remove_file

_RESULT = (
    r"(step|result|captions|val_captions)\.json|per_image\.csv|(statistics|attention)\.safetensors"
)
_MODEL = (
    r"step\.json|(curve|self_critical)\.csv|(model|encoder)\.safetensors|features\.h5"
    r"|encoder/[^/]+\.(json|safetensors)|unpaired\.txt"
)
_LINE = r"_(lines|nearest|untuned)/((step|lines|captions)\.json|\w+\.safetensors)"
_PAPER = r"paper/(tables\.tex|(parameters|imagenet_error|speed)\.(pdf|svg))"
# Left by file browsers, notebooks, network disks and a process of ours that was killed.
_CLUTTER = re.compile(
    r"(.*/)?(\.gitignore|\.DS_Store|\._.*|\.nfs\w+|Thumbs\.db|desktop\.ini|\.ipynb_checkpoints/.*"
    r"|.*\.\d+\.partial)"
)


@dataclass(frozen=True)
class Output:
    """The files in `folder` whose paths from there match `names`.

    DVC may empty the subfolder `cleared`, so nothing else may lie in it. Where the names are
    `common` ones, the files count as ours only if one of them carries a format of ours.
    """

    folder: str
    names: str
    cleared: str | None = "."
    common: bool = False

    def files(self, root: Path) -> list[Path]:
        named = self._named(root)
        return named if not self.common or any(map(carries_a_format, named)) else []

    def strangers(self, root: Path) -> list[Path]:
        """The files that are not ours, and that writing this output could destroy."""
        exposed = set(self._named(root))
        if cleared := self.cleared_folder(root):
            exposed.update(_files_in(cleared))
        exposed.difference_update(self.files(root))
        return sorted(path for path in exposed if not _CLUTTER.fullmatch(path.as_posix()))

    def cleared_folder(self, root: Path) -> Path | None:
        return None if self.cleared is None else root / self.folder / self.cleared

    def remove(self, root: Path, spared: frozenset[Path] = frozenset()) -> None:
        for file in set(self.files(root)) - spared:
            remove_file(file)
            with suppress(OSError):  # at the first folder that holds more
                for parent in file.relative_to(root.parent).parents[:-1]:
                    (root.parent / parent).rmdir()

    def replace(self, root: Path, source: Path) -> None:
        """By the files that another root has."""
        new = {root / file.relative_to(source): file for file in self.files(source)}
        for target, file in new.items():
            link_or_copy(file, target)
        self.remove(root, spared=frozenset(new))

    def _named(self, root: Path) -> list[Path]:
        folder, cleared = root / self.folder, self.cleared_folder(root)
        found = {*folder.glob("*"), *(_files_in(cleared) if cleared else ())}
        return sorted(
            path
            for path in found
            if path != folder and re.fullmatch(self.names, path.relative_to(folder).as_posix())
        )


FINGERPRINTS = Output(
    "data/fingerprints",
    r"(prepare|score|ensembles|outside|follow_up|report|(encoders|decoders|finetune)/.+)\.json",
)
PREPARED = Output(
    "data/prepared",
    r"(fold\d+/|all/)?(images|train|val|test|vocabulary|groups|slices|summary|remarks|step)\.json",
    common=True,
)
ENSEMBLES = Output("data/ensembles", rf"names\.json|.+/({_RESULT}|(ensemble|fitted/weights)\.json)")
OUTSIDE = Output(
    "data/outside",
    rf"names\.json|.+/seed\d+/({_RESULT}|written/(step|captions|model|speed|by_photo)\.json)",
)
FOLLOW_UP = Output(
    "data/follow_up",
    rf"seeds\.json|(final|models/.+/seed\d+(-tuned)?)/({_MODEL})|results/.+/seed\d+/({_RESULT})",
)
# The folders that a user might well have one of. .dvcignore lists their files too.
FOLDERS_BY_STAGE = {
    "preflight": FINGERPRINTS,
    "prepare": PREPARED,
    "ensemble": ENSEMBLES,
    "outside": OUTSIDE,
    "follow_up": FOLLOW_UP,
}
NOT_RUN = "not run yet"  # their command in the dvc.lock of a new project
_OF_A_SIDE = {
    "features": r".+\.h5",
    "models": rf".+/seed\d+(-tuned)?/(fold\d+/)?({_MODEL})",
    "results": rf".+/(seed\d+/({_RESULT})|{_LINE})",
}
_REPORT = r"(scores|analysis|provenance|search)\.json|report\.html|parameters\.png"
METRICS = Output(
    "metrics", rf"{_REPORT}|(comparison|curves)\.csv|comparison\.md|{_PAPER}", "paper", common=True
)
# The report comes last, so that it never names a model that is not yet in place.
OF_A_RUN = (
    FINGERPRINTS,
    PREPARED,
    *(
        Output(f"data/{side}/{kind}", names)
        for side in ("run", "compare")
        for kind, names in _OF_A_SIDE.items()
    ),
    ENSEMBLES,
    OUTSIDE,
    FOLLOW_UP,
    METRICS,
)
RANKING = Output("metrics", r"ranking\.(json|md|png)", None, common=True)


def study_output(name: str) -> Output:
    tables = r"(study|contrasts)\.csv|(study|examples)\.md|beams\.png"
    return Output(f"metrics/studies/{name}", f"{_REPORT}|{tables}|{_PAPER}", None, common=True)


def refuse_strangers(root: Path, *outputs: Output) -> None:
    if found := [file for output in outputs for file in output.strangers(root)]:
        names = some_of([file.relative_to(root).as_posix() for file in found])
        raise UserError(
            f"{root} has files that captionbench did not write, in places that it replaces: "
            f"{names}. Nothing was changed. Move them to another folder, and run this again."
        )


def refuse_inputs_inside(root: Path, inputs: Sequence[tuple[str, Path]]) -> None:
    """`inputs` have the setting that names each."""
    for folder in (root / name for name in EMPTIED_BY_RUNS):
        for setting, path in inputs:
            if path.resolve().is_relative_to(folder.resolve()):
                # In a clone, `dvc exp run` deletes the folder before any stage starts.
                state = "Nothing was changed." if path.exists() else "It is not there now."
                raise UserError(
                    f"{setting} names {path}, but {folder.relative_to(root).as_posix()} is an "
                    f"output, which a run replaces. {state} Keep your files in another folder, "
                    f"such as {root / 'data' / 'mine'}, and name that."
                )


def _files_in(folder: Path) -> Iterator[Path]:
    """A link to a folder counts as a file. So does `folder`, if it is one."""
    if folder.is_file():
        yield folder
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in files)
        yield from (Path(parent, name) for name in folders if Path(parent, name).is_symlink())
