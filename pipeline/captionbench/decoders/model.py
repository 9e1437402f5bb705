"""A trained decoder with its vocabulary and the record of its features, as one file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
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
from captionbench.datasets.words import split_words
from captionbench.decoders.confidence import Gauge
from captionbench.decoders.contract import AbstractDecoder, WordWeights, Written
from captionbench.decoders.registry import DECODERS, decoder_class
from captionbench.decoders.settings import CaptionSettings, DecoderConfig
from captionbench.decoders.style import Style
from captionbench.features.cache import FeatureCache
from captionbench.features.records import decisive, located
from captionbench.features.streaming import Features, StreamedFeatures

MODEL = StoredFormat("model", 4)
HYPOTHESES_PER_BATCH = 384
PHOTOS_PER_BATCH_OF_MAPS = 128


@dataclass(frozen=True)
class CaptionModel:
    """`vocabulary` cuts text into words for rewards and validation, whatever the tokenizer.

    A model of an earlier release has the plain `style`, and no `gauge`.
    """

    name: str
    decoder: AbstractDecoder
    vocabulary: Vocabulary
    feature_record: dict[str, Any]
    training_record: dict[str, Any]
    style: Style = field(default_factory=Style)
    gauge: Gauge | None = None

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
        return [written.text for written in self.write(features, settings, on_progress)]

    def write(
        self,
        features: Features,
        settings: CaptionSettings | None = None,
        on_progress: Callable[[int], object] = lambda count: None,
    ) -> list[Written]:
        decoder = self.decoder.eval()

        def search(batch: Sequence[Tensor], settings: CaptionSettings) -> list[Written]:
            return decoder.search_captions(decoder.remember(batch[0].to(self.device)), settings)

        return self.write_in_batches(search, [features], settings, on_progress)

    @torch.no_grad()
    def write_in_batches(
        self,
        search: Callable[[Sequence[Tensor], CaptionSettings], list[Written]],
        features: Sequence[Features],
        settings: CaptionSettings | None,
        on_progress: Callable[[int], object],
    ) -> list[Written]:
        """`features` are of the same images, and `search` is given a batch of each."""
        chosen, captions = self.resolved(settings or CaptionSettings()), []
        size = max(1, HYPOTHESES_PER_BATCH // chosen.beam)
        batches = zip(*(own.split(size) for own in features), strict=True)
        for found in in_parts_that_fit(lambda *b: search(b, chosen), batches, chosen.size_setting):
            captions += [one._replace(text=self.style.applied(one.text)) for one in found]
            on_progress(len(found))
        return captions

    def resolved(self, search: CaptionSettings) -> CaptionSettings:
        is_open = search.block_repeats == "auto"
        return replace(search, block_repeats=self.style.block_repeats) if is_open else search

    def fluency(self, written: Sequence[Written]) -> Tensor:
        """Each caption's mean log probability for a token."""
        encode = self.decoder.tokenizer.encode
        return torch.tensor([(w.log_probability or 0.0) / len(encode(w.text)) for w in written])

    def confidences(self, pooled: Tensor, written: Sequence[Written]) -> list[float]:
        """Without a gauge, they are the model's own mean probability for a token."""
        if not self.gauge:
            return self.fluency(written).exp().tolist()
        words = [split_words(one.text, self.vocabulary.tokenizer) for one in written]
        return self.gauge.confidence(pooled.cpu(), words, self.fluency(written)).tolist()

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
        description: dict[str, Any] = {
            "decoder": self.name,
            "config": (config or self.decoder.config).stored(),
            "vocabulary": asdict(self.vocabulary),
            "features": self.feature_record,
            "training": self.training_record,
            "style": asdict(self.style),
        }
        tensors = self.decoder.stored_state()
        if self.gauge:
            description["confidence_words"] = self.gauge.words
            tensors = tensors | self.gauge.tensors()
        if not (module := type(self.decoder).__module__).startswith("captionbench."):
            code = syntax_digest(type(self.decoder))
            description |= {"plugin": module, "plugin_code": code}
        write_tensors(path, MODEL, description, tensors)


def gauge_in(path: Path) -> Gauge | None:
    description, tensors = read_tensors(path, MODEL)
    return Gauge.taken_from(tensors, description)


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
        style, gauge = Style(**description.get("style", {})), Gauge.taken_from(tensors, description)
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
    return CaptionModel(name, decoder.to(device).eval(), vocabulary, *records, style, gauge)
