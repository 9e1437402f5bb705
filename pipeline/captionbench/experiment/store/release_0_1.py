"""Keys for the models of release 0.1, which have none.

A model's file records its settings. dvc.lock says which captions and features it was trained on.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from captionbench.core.errors import UserError
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.decoders.settings import DecoderConfig
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import read_yaml
from captionbench.experiment.steps.features import FEATURES_FILE, Features
from captionbench.experiment.steps.finetune import finetuning_inputs
from captionbench.experiment.steps.prepare import Data
from captionbench.experiment.steps.train import training_inputs
from captionbench.experiment.store.keeping import Finished, Key, Store, distrust
from captionbench.experiment.store.old_keys import model_description, of_a_first_model
from captionbench.training.recipe import Setup, recorded_recipe

Stage = Mapping[str, Any]


def restore_models(
    layout: Layout, store: Store, folders: Sequence[Path], features: Mapping[Path, Finished]
) -> list[Finished | None]:
    """`features` has the store's copy of each feature file of the project."""
    if not (lock := layout.root / "dvc.lock").is_file():
        return []
    # Later runs change the lock and the prepared data, so each model's key is found only once.
    memo_file = layout.work / "released.json"
    memo, found = read_json_if_whole(memo_file) or {}, []
    stages, md5 = cache(lambda: read_yaml(lock).get("stages", {}).values()), cache(_md5)
    for folder in folders:
        paths = (
            path for path in folder.rglob("*") if path.is_file() and path.name != FEATURES_FILE
        )
        files = {path.relative_to(folder).as_posix(): path for path in paths}
        stamps = [
            [str(path), path.stat().st_size, path.stat().st_mtime_ns] for path in files.values()
        ]
        if (name := content_digest(stamps)) not in memo:
            memo[name] = None
            with suppress(OSError, UserError, SafetensorError, LookupError, TypeError, ValueError):
                key = _key_of(layout, folder, stages(), features, md5)
                memo[name] = [key.kind, key.inputs]
            write_json(memo_file, memo)
        if memo[name]:
            found.append(store.take_in(Key(*memo[name]), files))
        else:
            for path in files.values():
                distrust(path)
    return list(found)


def _key_of(
    layout: Layout,
    folder: Path,
    stages: Sequence[Stage],
    features: Mapping[Path, Finished],
    md5: Any,
) -> Key:
    """It raises if the model is damaged, or is not of the data that the project now has."""
    side = next(side for side in layout.sides if folder.is_relative_to(side))
    own = folder.relative_to(side).as_posix()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    for stage in stages:
        deps = {dep["path"]: dep["md5"] for dep in stage.get("deps", ())}
        read = [path for path in deps if path.startswith(("../prepared/", "features/"))]
        is_its = any((out["path"], out["size"]) == (own, size) for out in stage.get("outs", ()))
        if is_its and all(md5(side / path) == deps[path] for path in read):
            break
    else:
        raise LookupError(own)
    (file,) = (side / path for path in read if path.endswith(".h5"))
    stored, data = model_description(folder), Data(layout.prepared, Path())
    record, config = stored["training"], DecoderConfig.from_stored(stored["config"])
    setup = Setup(stored["decoder"], config, recorded_recipe(record), record["precision"])
    first = training_inputs(data, Features.read(features[file].folder), setup, record["seed"])
    for kind in (kind for kind in ("self_critical", "finetune") if kind in record):
        results = ("best", "frozen_epochs", "decoders")
        settings = {key: value for key, value in record[kind].items() if key not in results}
        if kind == "finetune":
            return Key(kind, of_a_first_model(kind, finetuning_inputs(first, data, settings)))
        return Key(kind, of_a_first_model(kind, {**first, kind: settings}))
    return Key("train", of_a_first_model("train", first))


def timing_of(layout: Layout, file: Path) -> Path | None:
    """That release named an extraction's timing by its fingerprint, which DVC's cache has."""
    root = layout.home
    with suppress(OSError, UserError, LookupError, ValueError, TypeError):
        images = (layout.prepared / "images.json").read_text(encoding="utf-8")
        for stage in read_yaml(root / "dvc.lock")["stages"].values():
            if file.match(path := stage["outs"][0]["path"]):
                label, md5 = path.removeprefix("features/")[:-3], stage["deps"][0]["md5"]
                sign = read_json_if_whole(root / ".dvc/cache/files/md5" / md5[:2] / md5[2:])
                timing = (
                    root / "data/timings" / f"{content_digest([label, sign, images])[:32]}.json"
                )
                if timing.is_file():
                    return timing
    return None


def _md5(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
