"""The work of the steps up to a trained model. Each fills `folder`.

Imports are deferred, so that a step that is in the store costs none of them.
"""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.runtime import RuntimeSettings
from captionbench.core.storage import link_or_copy, write_json
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.settings import DataSettings
from captionbench.decoders.registry import decoder_class
from captionbench.decoders.settings import MODEL_FILE, DecoderConfig
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.inputs import (
    FEATURES_FILE,
    SLICES_FILE,
    SPEED_FILE,
    Data,
    Features,
    fold_folder,
)
from captionbench.experiment.rows import DecoderRow
from captionbench.experiment.store import Finished, Step
from captionbench.features.import_settings import ImportSettings
from captionbench.training.curves import write_curve
from captionbench.training.settings import FinetuneSettings

if TYPE_CHECKING:
    from captionbench.encoders.loading import Encoder
    from captionbench.training.loop import TrainingData

CURVE_FILE, SECOND_CURVE_FILE, REMARKS_FILE = "curve.csv", "self_critical.csv", "remarks.json"
MOST_WARNINGS = 30


def prepare(root: Path, settings: DataSettings, workers: int, folder: Path) -> None:
    from captionbench.datasets import prepared, summary
    from captionbench.datasets.problems import merged
    from captionbench.datasets.table import read_dataset
    from captionbench.datasets.vocabulary import write_vocabulary

    dataset = read_dataset(root, workers=workers, settings=settings)
    vocabulary = summary.vocabulary_for(dataset, settings)
    figures = summary.summarise(dataset, vocabulary)
    prepared.write_images(folder / "images.json", dataset.images)
    # The folds are in these files so that DVC, which watches them, sees when the folds change.
    tested_in = {image: n for n, fold in enumerate(dataset.folds, 1) for image in fold["test"]}
    keys: dict[str, Any] = {"group": dataset.groups, "fold": tested_in}
    for split, captions in dataset.pooled.items():
        prepared.write_captions(folder / f"{split}.json", captions, keys)
    alike = replace(settings, tokenizer=vocabulary.tokenizer)
    for number, fold in enumerate(dataset.folds):
        own = fold_folder(folder, number)
        write_vocabulary(own / "vocabulary.json", summary.vocabulary_for(dataset, alike, number))
        for split, captions in fold.items():
            prepared.write_captions(own / f"{split}.json", captions)
    prepared.SLICES.write_json(folder / SLICES_FILE, {"columns": dataset.slices})
    prepared.write_image_groups(folder / "groups.json", dataset.groups)
    write_vocabulary(folder / "vocabulary.json", vocabulary)
    summary.SUMMARY.write_json(folder / "summary.json", figures)

    # Those of the whole data set come first.
    problems = sorted(merged(dataset.problems), key=lambda problem: problem.place is not None)
    warnings = [*summary.caption_concerns(dataset), *summary.concerns(figures)]
    warnings += map(str, problems[:MOST_WARNINGS])
    if (more := len(problems) - MOST_WARNINGS) > 0:
        warnings.append(f"There are {more:,} more, which `captionbench check` lists.")
    write_json(folder / REMARKS_FILE, [summary.describe(figures, dataset), *warnings])


def extract(
    encoder: "Encoder",
    settings: ExtractSettings,
    root: Path,
    images: Sequence[ImageFile],
    runtime: RuntimeSettings,
    earlier: Sequence[Finished],
    decoded: Path | None,
    step: Step,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.features.cache import FeatureCache
    from captionbench.features.extraction import extract_with
    from captionbench.features.records import decisive, write_speed

    own = decisive(encoder.record)
    earlier = [found for found in earlier if decisive(Features.read(found.folder).record) == own]
    caches = (FeatureCache(found.folder / FEATURES_FILE) for found in earlier)
    path, precision, name = folder / FEATURES_FILE, settings.precision, _name_in_file(step)
    speed = extract_with(
        encoder, root, images, path, precision, runtime, progress, caches, name, decoded
    )
    Features.index(folder)
    if speed:
        write_speed(folder / SPEED_FILE, speed)
        return
    precision = Features.read(folder).record["precision"]
    for found in earlier:
        if (
            SPEED_FILE in found.files
            and Features.read(found.folder).record["precision"] == precision
        ):
            link_or_copy(found.folder / SPEED_FILE, folder / SPEED_FILE)
            break


def join(
    parts: Mapping[str, Finished],
    images: Sequence[ImageFile],
    step: Step,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.features.cache import FeatureCache
    from captionbench.features.joining import join_files
    from captionbench.features.records import joined_speed, read_speed, write_speed

    caches = {label: FeatureCache(part.folder / FEATURES_FILE) for label, part in parts.items()}
    join_files(step.label, caches, images, folder / FEATURES_FILE, progress, _name_in_file(step))
    Features.index(folder)
    speeds = [speed for part in parts.values() if (speed := read_speed(part.folder / SPEED_FILE))]
    if len(speeds) == len(parts):
        write_speed(folder / SPEED_FILE, joined_speed(speeds))


def import_features(label: str, settings: ImportSettings, data: Data, folder: Path) -> None:
    from captionbench.features import importing

    importing.import_features(label, settings, list(data.photos), folder / FEATURES_FILE)
    Features.index(folder)


def train(
    title: str,
    seed: int,
    row: DecoderRow,
    data: Data,
    features: Features,
    runtime: RuntimeSettings,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.training.loop import train_decoder

    model, curve = train_decoder(
        row.name,
        _training_data(data, features),
        row.model,
        row.train,
        seed,
        runtime,
        title,
        progress,
        row.own,
    )
    model.save(folder / MODEL_FILE)
    write_curve(folder / CURVE_FILE, curve)


def check_plugin(name: str, config: DecoderConfig, data: Data, features: Features) -> None:
    import torch

    from captionbench.decoders.checks import check_contract
    from captionbench.features.cache import FeatureCache

    decoder = decoder_class(name)(config)
    sample = FeatureCache(features.path).read(decoder.reads, data.learnt_from[:2])
    check_contract(name, decoder, torch.from_numpy(sample))


def train_second_phase(
    title: str,
    row: DecoderRow,
    start: Path,
    data: Data,
    features: Features,
    runtime: RuntimeSettings,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.decoders.model import load_model
    from captionbench.training.self_critical import train_self_critically

    model, curve = train_self_critically(
        load_model(start / MODEL_FILE),
        _training_data(data, features),
        row.self_critical,
        runtime,
        row.train.precision,
        title,
        progress,
    )
    model.save(folder / MODEL_FILE)
    link_or_copy(start / CURVE_FILE, folder / CURVE_FILE)
    write_curve(folder / SECOND_CURVE_FILE, curve)


def finetune(
    title: str,
    encoder: "Encoder",
    settings: FinetuneSettings,
    start: Path,
    data: Data,
    features: Features,
    runtime: RuntimeSettings,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.captioning.own_encoder import save_tuned
    from captionbench.decoders.model import load_model
    from captionbench.training import finetuning

    model = load_model(start / MODEL_FILE)
    # A plug-in may hand out the same module each time, which the next model needs as it was.
    untuned = deepcopy(encoder.backbone.state_dict())
    try:
        model, curve = finetuning.finetune(
            model,
            encoder,
            _training_data(data, features),
            data.photos,
            settings,
            runtime,
            model.training_record["precision"],
            title,
            progress,
        )
        save_tuned(folder, model, encoder)
    finally:
        encoder.backbone.load_state_dict(untuned)
    write_curve(folder / CURVE_FILE, curve)


def _name_in_file(step: Step) -> str:
    """So that another machine's store can take a feature file in under the same key."""
    return json.dumps({"kind": step.kind, "inputs": step.inputs})


def _training_data(data: Data, features: Features) -> "TrainingData":
    from captionbench.features.cache import FeatureCache
    from captionbench.training.loop import TrainingData

    cache = FeatureCache(features.path)
    return TrainingData(cache, data.vocabulary, data.captions("train"), data.captions("val"))
