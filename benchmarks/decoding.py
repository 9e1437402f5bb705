"""Sides for the decoders: training in captions a second, and beam search in images a second."""

from dataclasses import replace
from itertools import count, cycle, islice
from typing import Any

import torch

from benchmarks import plain
from benchmarks.measuring import Round
from benchmarks.workload import Workload
from captionbench.core.runtime import RuntimeSettings, reuse_freed_memory
from captionbench.decoders.base import Decoder
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import decoder_class
from captionbench.decoders.settings import CaptionSettings, ModelSettings
from captionbench.training.epochs import Run
from captionbench.training.graphs import GraphedTeaching
from captionbench.training.loop import train_decoder
from captionbench.training.objective import TeacherForcing
from captionbench.training.recipe import choose_recipe
from captionbench.training.settings import TrainSettings

ONE_EPOCH = TrainSettings(epochs=1, batch_images=32)
BEAM = 3


def our_epoch(name: str, work: Workload, graphed: bool = False) -> Round:
    """With validation: its loss, its captions and their CIDEr."""
    model = _trained(name, work, epochs=1)
    decoder, precision = model.decoder, model.training_record["precision"]
    train, val = work.training_data().examples(decoder, RuntimeSettings(str(work.device)))
    captions = sum(map(len, work.train.values()))
    recipe = choose_recipe(ONE_EPOCH, len(work.train), captions)
    seeds = count()  # so that each round has batches of new shapes, as each epoch does
    objective = TeacherForcing()
    if graphed:
        assert isinstance(decoder, Decoder)
        teaching = GraphedTeaching(decoder.train(), train, recipe, precision)
        objective = TeacherForcing(stand_in=teaching.loss)

    def epoch() -> int:
        run = Run(name, model, work.val, next(seeds), precision, None, objective)
        run.epochs(recipe, train, lambda: val)
        return captions

    return epoch


def plain_epoch(name: str, work: Workload) -> Round:
    """A quarter of the captions: it is slow, and all its batches cost the same."""
    model = plain.MODELS[name](work.config).to(work.device)
    optimiser = torch.optim.Adam(model.parameters(), 4e-4)
    features = _features(name, work)
    pairs = [(row, text) for row, texts in enumerate(work.train.values()) for text in texts]
    rows = torch.tensor([row for row, _ in pairs], device=work.device)
    words = plain.padded([work.vocabulary.encode(text) for _, text in pairs]).to(work.device)
    batches = torch.randperm(len(pairs), device=work.device).split(plain.CAPTIONS_PER_BATCH)
    upcoming = cycle(batches)

    def epoch() -> int:
        chosen = list(islice(upcoming, max(1, len(batches) // 4)))
        for batch in chosen:
            plain.update(model, optimiser, features[rows[batch]].float(), words[batch])
        return sum(map(len, chosen))

    return epoch


def our_search(name: str, work: Workload) -> Round:
    """After enough training to end its captions where real ones end."""
    model, features = _trained(name, work, epochs=3), _features(name, work)

    def search() -> int:
        captions = model.caption(features, CaptionSettings(BEAM))
        print(f"{sum(len(text.split()) for text in captions) / len(captions):.1f} words a caption")
        return len(captions)

    return search


def plain_search(name: str, work: Workload) -> Round:
    model: Any = plain.MODELS[name](work.config).to(work.device).eval()
    features = _features(name, work)[: max(1, len(work.train) // 16)].float()
    return lambda: len([plain.beam_search(model, image, BEAM) for image in features])


def _trained(name: str, work: Workload, epochs: int) -> CaptionModel:
    reuse_freed_memory()
    settings = replace(ONE_EPOCH, epochs=epochs, stop_on="loss")
    sizes, runtime = (
        ModelSettings(work.hidden_size, deep_output=False),
        RuntimeSettings(str(work.device)),
    )
    return train_decoder(name, work.training_data(), sizes, settings, runtime=runtime)[0]


def _features(name: str, work: Workload) -> torch.Tensor:
    values = work.training_data().cache.read(decoder_class(name).reads, list(work.train))
    return torch.from_numpy(values).to(work.device)
