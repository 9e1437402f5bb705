"""What the settings, the files, the code and the machine contribute to the keys.

All of it is known before any work is done. What is slow to find out is kept in memos, so that a
run with nothing to do imports no torch.
"""

import json
import os
import pkgutil
import platform
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from captionbench.captioning.outside import ReadyMade
from captionbench.core.errors import UserError
from captionbench.core.hub import hub_revision
from captionbench.core.installation import LIBRARY
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.core.storage import (
    content_digest,
    file_digest,
    read_json_if_whole,
    write_json,
    write_text,
)
from captionbench.core.transformers_model import TransformersModel
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.readers.registry import READERS, plugin_suffixes
from captionbench.decoders.registry import DECODERS, decoder_class, unused_settings
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.encoders.registry import ENCODERS, HUB_PREFIX, check_encoder
from captionbench.encoders.weight_files import find_weights, weight_file_names
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import Params
from captionbench.experiment.path_settings import last_name
from captionbench.experiment.rows import EncoderRow, JoinedRow
from captionbench.features.import_settings import ImportSettings
from captionbench.reporting.ranking import RANKING_FILE
from captionbench.scoring.registry import METRICS, NEED_THE_PARSER, PHOTO_METRICS, checkpoints_of
from captionbench.scoring.tools import Tools, available_tools

Sign = dict[str, Any]
# Version 2 takes a checkpoint's trained weights, and records a failed check of the corners. Neither
# concerns a short name with its published weights. Earlier features that still agree are copied.
EXTRACTION_VERSION = 2
TRAINING = {
    "train": "captionbench.training.loop:train_decoder",
    "self_critical": "captionbench.training.self_critical:train_self_critically",
    "finetune": "captionbench.training.finetuning:finetune",
    "ensemble": "captionbench.captioning.ensemble:fit_weights",
}


class Signs:
    """`known_revision` gives the commit at which an `hf:` encoder was last extracted."""

    def __init__(
        self, params: Params, layout: Layout, known_revision: Callable[[str], str | None]
    ) -> None:
        self._params, self._layout, self._known_revision = params, layout, known_revision
        self.encoder, self.decoder_kind = cache(self._encoder), cache(self._decoder_kind)
        self.checkpoint, self.revision = cache(self._checkpoint), cache(self._revision)
        self.outside = cache(self._outside)

    def fingerprints(self) -> dict[str, Sign]:
        """By file name. DVC starts a stage when its file changes, since a key then may have."""
        params = self._params
        tuned = list(params.finetune.decoders)
        grid = {"decoders": list(params.decoders), "seeds": params.seeds, "finetuned": tuned}
        code = {label: self.decoder_kind(row.name) for label, row in params.decoders.items()}
        scoring: Sign = {"caption": asdict(params.caption), "split": params.score.split}
        scoring |= {"metrics": self.metrics, "code": self.scoring_code}
        ensembles: Sign = {"rows": {label: asdict(row) for label, row in params.ensembles.items()}}
        if params.ensembles:
            ensembles |= {**scoring, "fitting": self.code_of("ensemble"), "first": params.encoder}
        runs = {
            label: [self.outside(label, run) for run in range(row.runs)]
            for label, row in params.outside.items()
        }
        ranking = self._layout.home / "metrics" / RANKING_FILE
        page = LIBRARY / "reporting" / "page"
        assets = sorted(file for file in page.iterdir() if file.suffix in (".html", ".css", ".js"))
        return {
            "prepare": self.data,
            **{f"encoders/{label}": self.encoder(label) for label in params.encoders},
            **{f"encoders/{label}": {"idle": True} for label in params.idle_encoders},
            **{f"decoders/{label}": self._decoder(label) for label in params.decoders},
            **{f"finetune/{label}": self.finetuning(label) for label in tuned},
            "score": {**scoring, **grid, "decoder_code": code},
            "ensembles": ensembles,
            "outside": {"rows": runs, **(scoring if runs else {})},
            "report": {
                "code": self._code("captionbench.reporting.report:write_report"),
                "page": content_digest([file.read_text(encoding="utf-8") for file in assets]),
                "ranking": file_digest(ranking) if ranking.is_file() else None,
                "data_dir": last_name(params.data.dir),
                "encoder": params.encoder,
                "encoders": list(params.encoders),
                "ensembles": list(params.ensembles),
                "outside": [runs, {label: asdict(row) for label, row in params.outside.items()}],
                **grid,
            },
        }

    @cached_property
    def data(self) -> Sign:
        settings = self._params.data
        folder = scan_folder(self._layout.data_folder(settings.dir))
        # An annotation file that is named may have any suffix, and lie anywhere.
        named = [name for name in settings.annotation_files if (folder.root / name).is_file()]
        readers = [entry.target for entry in READERS.values() if not entry.plugin]
        return {
            # The same files in another place are the same data.
            "data": {key: value for key, value in asdict(settings).items() if key != "dir"},
            "files": self.files_digest(
                folder.root, [*folder.texts, *folder.images, *folder.shards, *named]
            ),
            "code": self._code("captionbench.experiment.making:prepare", *readers),
            "readers": [
                *(
                    f"{name} {self._code(entry.target)}"
                    for name, entry in READERS.plugins().items()
                ),
                *plugin_suffixes(),
            ],
        }

    @cached_property
    def tools(self) -> Tools:
        return available_tools()

    @cached_property
    def scoring_code(self) -> str:
        return self._code(
            "captionbench.captioning.recording:write_scored",
            "captionbench.scoring.lines:write_lines",
            "captionbench.captioning.nearest:copy_from_nearest",
        )

    @cached_property
    def metrics(self) -> dict[str, Sign]:
        """Each one's signature. Installing a missing tool changes it, and so brings its metric."""
        built_in = [entry.target for entry in METRICS.values() if not entry.plugin]
        shared = {
            "code": self._code("captionbench.scoring.scorer:Scorer", *built_in),
            "java": self.tools.java is not None,
        }
        signs = {name: dict(shared) for name in self._params.score.keys}
        for name, sign in signs.items():
            if name in METRICS.plugins():
                sign["own code"] = self._code(METRICS[name].target)
            elif name in NEED_THE_PARSER:
                sign["parser"] = self.tools.parser
            elif judges := checkpoints_of(name):
                sign["own code"] = self._code(*PHOTO_METRICS.values())
                sign["revisions"] = [self.checkpoint(j, "score.metrics").revision for j in judges]
        return signs

    def _outside(self, label: str, run: int) -> Sign:
        row, where = self._params.outside[label], f"variants.{label}"
        if isinstance(row, ReadyMade):
            return {
                **asdict(row),
                "captioner": self.checkpoint(row.checkpoint, where).signature,
                "precision": self.precision("auto"),
                "code": self._code("captionbench.captioning.ready_made:ReadyCaptioner"),
            }
        if not (file := self._layout.resolve(row.files[run])).is_file():
            raise UserError(f"{where}.captions names {file}, which is no file. Check the path.")
        return {
            "captioner": file.name,
            "file": self.files_digest(file.parent, [file.name]),
            "columns": [row.image_column, row.caption_column],
            "parameters": row.parameters,
            "code": self._code("captionbench.scoring.coco_files:read_results"),
        }

    def finetuning(self, label: str) -> Sign:
        settings = {k: v for k, v in asdict(self._params.finetune).items() if k != "decoders"}
        return {"finetune": settings, "code": self.code_of("finetune")}

    def code_of(self, work: str) -> str:
        return self._code(TRAINING[work])

    def precision(self, requested: str) -> str:
        return self._native_precision if requested == "auto" else requested

    def measured(self, question: object, measure: Callable[[], Any]) -> Any:
        """A speed of this machine. It is measured anew each hour, as the machine's load changes."""
        now = [os.environ.get("OMP_NUM_THREADS"), time.time() // 3600]
        return self._memo([self._machine, now, question], measure)

    def files_digest(self, root: Path, names: Iterable[str]) -> str:
        return content_digest(file_digests(root, list(names), self._layout.work))

    def _encoder(self, label: str) -> Sign:
        row, resolve = self._params.feature_rows[label], self._layout.resolve
        if isinstance(row, JoinedRow):
            parts = list(map(self.encoder, row.parts))
            return {
                "encoder": [part["encoder"] for part in parts],
                "parts": content_digest(parts),
                "code": self._code("captionbench.features.joining:side_by_side"),
            }
        if isinstance(row, ImportSettings):
            source, files = resolve(row.features), row.located(resolve).files()
            names = [os.path.relpath(file, source.parent) for file in files]
            digests = file_digests(source.parent, names, self._layout.work)
            # Only the files of a folder have names that say what they hold.
            inside = {os.path.relpath(name, source.name): d for name, d in digests.items()}
            content = inside if source.is_dir() else list(digests.values())
            return {"encoder": None, "files": content_digest(content), "parameters": row.parameters}
        precision = self.precision(row.extract.precision)
        if row.extract.precision in ("auto", "int8") and precision != "fp32":
            precision += " if it agrees with fp32"
        is_as_ever = row.name in CATALOGUE and not row.extract.weights_on_disk
        return {
            **({} if is_as_ever else {"version": EXTRACTION_VERSION}),
            "encoder": row.name,
            **self._network(row),
            "grid": row.extract.grid,
            "precision": precision,
            **({} if row.extract.views == "none" else {"views": row.extract.views}),
        }

    def _network(self, row: EncoderRow) -> Sign:
        origin, extract = check_encoder(row.name, memo_folder=self._layout.work), row.extract
        if origin.source == "plugin":
            from captionbench.encoders.loading import load_encoder

            # Built, since its function may read weights from anywhere.
            record = load_encoder(row.name, extract.located(self._layout.resolve)).record
            sign = {key: record[key] for key in ("weights", "preprocessing")}
            return {**sign, "code": self._code(ENCODERS[row.name].target)}
        sign = {"weights": extract.weights, "resize": extract.resize, "size": extract.size}
        if extract.weights_on_disk:
            found = find_weights(self._layout.resolve(extract.weights), row.name)
            folder, names = weight_file_names(found)
            digests = file_digests(folder, names, self._layout.work)
            sign["weights"] = digests[found.name] if found.is_file() else content_digest(digests)
        elif origin.source == "transformers":
            sign["revision"] = self.revision(row.name)
        elif extract.weights == "pretrained" and "." not in origin.model:
            # Without a tag, its weights are the library's default, which an upgrade may change.
            sign["default of"] = version(origin.source)
        return {"network": origin.model, **sign}

    def _revision(self, encoder: str) -> str | None:
        return hub_revision(encoder.removeprefix(HUB_PREFIX), self._known_revision(encoder))

    def _checkpoint(self, name: str, setting: str) -> TransformersModel:
        path = self._params.judges.get(name, name) if setting == "score.metrics" else name
        if (folder := self._layout.resolve(path)).is_dir():
            return replace(TransformersModel.find(".", folder, setting), name=last_name(name))
        return TransformersModel.find(path, self._layout.resolve("."), setting)

    def _decoder(self, label: str) -> Sign:
        row = self._params.decoders[label]
        unused = unused_settings(row.name)
        sign = {
            "decoder": row.name,
            **self.decoder_kind(row.name),
            "model": {key: value for key, value in asdict(row.model).items() if key not in unused},
            "own": row.own,
            "train": {**asdict(row.train), "precision": self.precision(row.train.precision)},
        }
        if row.self_critical:
            sign["self_critical"] = [asdict(row.self_critical), self.code_of("self_critical")]
        return sign

    def _decoder_kind(self, name: str) -> Sign:
        def facts() -> Sign:
            kind = decoder_class(name)
            return {"reads": kind.reads, "widest": kind.widest_auto_size}

        entry = DECODERS[name]
        code = content_digest([self.code_of("train"), self._code(entry.target)])
        return {"code": code, **(facts() if entry.plugin else self._memo(name, facts))}

    @cached_property
    def _native_precision(self) -> str:
        def ask_torch() -> str:
            from captionbench.core.hardware import pick_device, pick_precision

            return pick_precision(pick_device(self._params.runtime.device))

        return self._memo(self._machine, ask_torch)

    @cached_property
    def _machine(self) -> list[object]:
        """Its processors stay the same until it starts again."""
        import psutil

        machine = [platform.node(), round(psutil.boot_time(), -2), version("torch")]
        variables = map(os.environ.get, ("CUDA_VISIBLE_DEVICES", AUTO_PRECISION))
        return [*machine, self._params.runtime.device, *variables]

    def _code(self, *targets: Any) -> str:
        """The library's are named by text, so that they are imported only if it has changed."""

        def digest() -> str:
            from captionbench.core.syntax import syntax_digest

            found = (pkgutil.resolve_name(t) if isinstance(t, str) else t for t in targets)
            return syntax_digest(*found)

        is_ours = all(isinstance(t, str) and t.startswith("captionbench.") for t in targets)
        return self._memo(targets, digest) if is_ours else digest()

    def _memo(self, question: object, answer: Callable[[], Any]) -> Any:
        name = content_digest([_library_digest(), question])[:32]
        file = self._layout.work / "memos" / f"{name}.json"
        if (known := read_json_if_whole(file)) is None:
            write_json(file, known := answer())
        return known


def file_digests(root: Path, names: list[str], memo_folder: Path) -> dict[str, str]:
    """Of files under `root`, without reading those that have not been touched."""
    memo_file = memo_folder / f"digests-{content_digest([str(root), names[:1]])[:16]}.json"
    known = read_json_if_whole(memo_file) or {}
    current: dict[str, Any] = {}
    for name in names:
        status = (root / name).stat()
        # The change time shows an edit even when a copying tool restores the modification time.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        old_stamp, digest = known.get(name, (None, None))
        current[name] = [stamp, digest if old_stamp == stamp else file_digest(root / name)]
    if current != known:
        write_text(memo_file, json.dumps(current))
    return {name: digest for name, (_, digest) in current.items()}


@cache
def _library_digest() -> str:
    """Once a process, whose code stays as it was imported."""
    return content_digest([file_digest(file) for file in sorted(LIBRARY.rglob("*.py"))])
