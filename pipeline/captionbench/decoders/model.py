"""A trained decoder with its vocabulary and the record of its features, as one file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from captionbench.core.errors import UserError, warn
from captionbench.core.hardware import pick_precision
from captionbench.core.memory import explaining_memory, in_parts_that_fit
from captionbench.core.plugins import missing_plugin
from captionbench.core.storage import StoredFormat
from captionbench.core.syntax import syntax_digest
from captionbench.core.tensor_files import read_tensors, write_tensors
from captionbench.datasets.vocabulary import Vocabulary, vocabulary_from
from captionbench.decoders.contract import AbstractDecoder, WordWeights, Written
from captionbench.decoders.registry import DECODERS, decoder_class
from captionbench.decoders.settings import CaptionSettings, DecoderConfig
from captionbench.features.cache import FeatureCache
from captionbench.features.records import decisive, located
from captionbench.features.streaming import Features, StreamedFeatures

MODEL = StoredFormat("model", 4)
HYPOTHESES_PER_BATCH = 384
PHOTOS_PER_BATCH_OF_MAPS = 128


@dataclass(frozen=True)
class CaptionModel:
    """`vocabulary` cuts text into words for rewards and validation, whatever the tokenizer."""

    name: str
    decoder: AbstractDecoder
    vocabulary: Vocabulary
    feature_record: dict[str, Any]
    training_record: dict[str, Any]

    @property
    def device(self) -> torch.device:
        return next(self.decoder.parameters()).device

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.decoder.parameters())

    @property
    def description(self) -> dict[str, Any]:
        """The fields of a result that say what wrote its captions."""
        return {
            "decoder_params": self.parameter_count,
            "features": self.feature_record,
            "model": {"decoder": self.name, **self.decoder.config.stored()},
            "training": self.training_record,
        }

    def caption(
        self,
        features: Features,
        settings: CaptionSettings | None = None,
        on_progress: Callable[[int], object] = lambda count: None,
    ) -> list[str]:
        """A caption for each image, from features of the kind that `decoder.reads` names."""
        decoder = self.decoder.eval()

        def search(batch: Sequence[Tensor], settings: CaptionSettings) -> list[Written]:
            return decoder.search_captions(decoder.remember(batch[0].to(self.device)), settings)

        return caption_in_batches(search, [features], settings, on_progress)

    @torch.no_grad()
    def attention_maps(self, features: Features, captions: Sequence[str]) -> list[WordWeights]:
        """Where it looks while it writes each image's caption. Empty if it cannot say."""
        decoder, maps = self.decoder.eval(), list[WordWeights]()
        if decoder.reads != "regions":
            return []

        def next_maps(batch: Tensor) -> list[WordWeights]:
            texts = captions[len(maps) : len(maps) + len(batch)]
            return decoder.attention_maps(decoder.remember(batch.to(self.device)), texts)

        batches = zip(features.split(PHOTOS_PER_BATCH_OF_MAPS))
        for found in in_parts_that_fit(next_maps, batches, "extract.grid"):
            if not found:
                return []
            maps += found
        return maps

    def read_features(self, cache: FeatureCache, image_ids: Sequence[str]) -> StreamedFeatures:
        """This model's inputs, from a cache that was made as the one it was trained on."""
        found = decisive(cache.record)
        for key, value in decisive(self.feature_record).items():
            if found[key] != value:
                raise UserError(
                    f"{cache.path} has {key} {cache.record.get(key)}, but the model was trained on "
                    f"{self.feature_record.get(key)}. Use its own features, or train it again."
                )
        width, own = cache.image_shape(self.decoder.reads)[-1], self.decoder.config.feature_width
        if width != own:
            raise UserError(
                f"{cache.path} has features of width {width}, but the model was trained on {own}. "
                "Use its own features, or train it again."
            )
        return StreamedFeatures(cache, self.decoder.reads, image_ids)

    def save(self, path: Path, config: DecoderConfig | None = None) -> None:
        """`config` stands in for the decoder's own."""
        description = {
            "decoder": self.name,
            "config": (config or self.decoder.config).stored(),
            "vocabulary": asdict(self.vocabulary),
            "features": self.feature_record,
            "training": self.training_record,
        }
        if not (module := type(self.decoder).__module__).startswith("captionbench."):
            code = syntax_digest(type(self.decoder))
            description |= {"plugin": module, "plugin_code": code}
        write_tensors(path, MODEL, description, self.decoder.stored_state())


@torch.no_grad()
def caption_in_batches(
    search: Callable[[Sequence[Tensor], CaptionSettings], list[Written]],
    features: Sequence[Features],
    settings: CaptionSettings | None,
    on_progress: Callable[[int], object],
) -> list[str]:
    """`features` are of the same images, and `search` is given a batch of each."""
    chosen, captions = settings or CaptionSettings(), []
    size = max(1, HYPOTHESES_PER_BATCH // chosen.beam)
    batches = zip(*(own.split(size) for own in features), strict=True)
    for found in in_parts_that_fit(lambda *own: search(own, chosen), batches, chosen.size_setting):
        captions += [written.text for written in found]
        on_progress(len(found))
    return captions


@explaining_memory("model.hidden_size")
def load_model(
    path: Path, device: torch.device | str = "cpu", weights: Path | None = None
) -> CaptionModel:
    """Read a model. The file holds only numbers and JSON, so no code in it can run.

    `weights` is where its encoder's lie, if they are on disk.
    """
    description, tensors = read_tensors(path, MODEL)
    try:
        name, config = description["decoder"], DecoderConfig.from_stored(description["config"])
        vocabulary = vocabulary_from(description["vocabulary"])
        records = description["features"], description["training"]
    except (KeyError, TypeError, ValueError) as error:
        raise MODEL.unreadable(path, error) from error
    if name not in DECODERS:
        raise missing_plugin(path, "decoder", name, description.get("plugin"))
    try:
        decoder = decoder_class(name).untrained(config, vocabulary, located(records[0], weights))
        decoder.load_stored_state(tensors)
    except (TypeError, ValueError, RuntimeError) as error:
        if plugin := DECODERS[name].plugin:
            raise UserError(
                f"{path} does not fit the decoder '{name}' as {plugin} now has it ({error}). Use "
                "the version of that plug-in that trained it, or train it again."
            ) from error
        raise MODEL.unreadable(path, error) from error
    if (code := description.get("plugin_code")) and code != syntax_digest(type(decoder)):
        warn(f"The code of '{name}' has changed since it trained {path}, so captions may differ.")
    # That of its training, unless this device would only emulate it.
    native = pick_precision(torch.device(device))
    decoder.set_precision(native if records[1].get("precision") == native else "fp32")
    return CaptionModel(name, decoder.to(device).eval(), vocabulary, *records)
