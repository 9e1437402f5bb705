"""Metrics that see the photo, in the manner of CLIPScore and RefCLIPScore (Hessel et al., 2021).

They have no floor at 0, under which SigLIP puts most wrong captions, and would tie them all.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from platformdirs import user_cache_path

from captionbench.core.progress import progress_bar
from captionbench.core.storage import content_digest
from captionbench.core.transformers_model import TransformersModel
from captionbench.datasets.photos import known_together, open_photo
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.registry import checkpoints_of

VERSION = 1  # of what a vector is made from, and of its file
AT_ONCE = 32
CLIP_PROMPT = "A photo depicts "  # CLIPScore's
LEAST_SIDE = 1024  # A larger JPEG is decoded at reduced size.


class Embeddings:
    """They are kept in the user's cache, which every run and command shares."""

    def __init__(self, checkpoint: TransformersModel, device: str = "auto") -> None:
        self.checkpoint, self._device = checkpoint, device
        folder = user_cache_path("captionbench") / "embeddings"
        self._file = folder / f"{checkpoint.revision}-v{VERSION}.sqlite"

    def of_photos(self, photos: Sequence[Path]) -> np.ndarray:
        known = known_together(photos)
        return self._kept("photo", [str(one.sha256) for one in known], known, self._embed_photos)

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._kept("text", list(map(content_digest, texts)), texts, self._embed_texts)

    def of_sentences(self, texts: Sequence[str]) -> np.ndarray:
        """By a model of text alone, where the other two take one of CLIP's or SigLIP's kind."""
        return self._kept("sentence", [*map(content_digest, texts)], texts, self._embed_sentences)

    def _kept(
        self, noun: str, keys: list[str], items: Sequence[Any], embed: Callable[[list[Any]], Any]
    ) -> np.ndarray:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._file, timeout=600)) as kept:
            kept.execute(f"CREATE TABLE IF NOT EXISTS {noun} (key TEXT PRIMARY KEY, vector BLOB)")

            def stored(key: str) -> tuple[bytes]:
                return kept.execute(f"SELECT vector FROM {noun} WHERE key = ?", [key]).fetchone()

            new = {key: item for key, item in zip(keys, items, strict=True) if not stored(key)}
            if waiting := list(new):
                with progress_bar(f"embed {self.checkpoint.name}", len(new), noun) as bar:
                    for start in range(0, len(waiting), AT_ONCE):
                        some = waiting[start : start + AT_ONCE]
                        rows = zip(some, embed([new[key] for key in some]), strict=True)
                        kept.executemany(f"INSERT OR IGNORE INTO {noun} VALUES (?, ?)", rows)
                        kept.commit()
                        bar.update(len(some))
            vectors = {key: np.frombuffer(stored(key)[0], "<f4") for key in set(keys)}
        return np.stack([vectors[key] for key in keys])

    def _embed_photos(self, photos: list[Path]) -> list[bytes]:
        network, processor = self._model_that_sees(True)
        images = [open_photo(photo, LEAST_SIDE) for photo in photos]
        inputs = processor(images=images, return_tensors="pt")
        return _unit_vectors(network.get_image_features, inputs.to(network.device))

    def _embed_texts(self, texts: list[str]) -> list[bytes]:
        network, processor = self._model_that_sees(True)
        # SigLIP was trained on lower case, and reads the last place of a text at its full length.
        is_siglip = network.config.model_type.startswith("siglip")
        inputs = processor(
            text=[text.lower() if is_siglip else CLIP_PROMPT + text for text in texts],
            padding="max_length" if is_siglip else True,
            max_length=network.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        if is_siglip:
            inputs.pop("attention_mask", None)
        return _unit_vectors(network.get_text_features, inputs.to(network.device))

    def _embed_sentences(self, texts: list[str]) -> list[bytes]:
        network, tokenizer = self._model_that_sees(False)
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")

        def summed(**inputs: Any) -> Any:
            return (network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(
                1
            )

        return _unit_vectors(summed, inputs.to(network.device))

    def _model_that_sees(self, sees: bool) -> tuple[Any, Any]:
        network, processor = self._model
        if sees and not (hasattr(network, "logit_scale") and hasattr(network, "get_text_features")):
            raise self.checkpoint.unusable("it is not of CLIP's or SigLIP's kind")
        if not sees and (not hasattr(processor, "vocab_size") or network.config.is_encoder_decoder):
            raise self.checkpoint.unusable("it is no sentence encoder")
        return network, processor

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        from captionbench.core.hardware import pick_device

        network, processor = self.checkpoint.load("AutoModel")
        return network.to(pick_device(self._device)), processor


def _unit_vectors(tower: Callable[..., Any], inputs: Any) -> list[bytes]:
    import torch

    with torch.inference_mode():
        output = tower(**inputs)
    vectors = torch.nn.functional.normalize(getattr(output, "pooler_output", output))
    return [row.astype("<f4").tobytes() for row in vectors.cpu().numpy()]


PHOTO_WEIGHT, REFERENCE_WEIGHT = 2.5, 0.5  # docs/scoring.md says where they are from.


class PhotoMatch(Metric):
    needs_photos, needs_references = True, False
    noun: ClassVar[str] = "Photo match"

    def __init__(self, judge: Embeddings) -> None:
        self._judge = judge

    @classmethod
    @cache
    def by(cls, checkpoint: str) -> type["PhotoMatch"]:
        """With the checkpoint in its title."""
        names = "+".join(Path(name).name for name in checkpoint.split("+"))
        return type(cls.__name__, (cls,), {"title": f"{cls.noun} ({names})"})

    def statistics(self, captions: Captions) -> np.ndarray:
        texts, photos = (
            self._judge.of_texts(captions.candidates),
            self._judge.of_photos(captions.photos),
        )
        return PHOTO_WEIGHT * (texts * photos).sum(axis=1) * _is_written(captions)


class PhotoRefMatch(PhotoMatch):
    """A sentence encoder reads the references: it is better at that than the judge, and faster."""

    noun, needs_references = "Photo+ref match", True

    def __init__(self, judge: Embeddings, reader: Embeddings) -> None:
        super().__init__(judge)
        self._reader = reader

    def statistics(self, captions: Captions) -> np.ndarray:
        references = iter(self._reader.of_sentences([*chain(*captions.references)]))
        pairs = zip(
            self._reader.of_sentences(captions.candidates), captions.references, strict=True
        )
        best = [
            max(own @ other for other in islice(references, len(texts))) for own, texts in pairs
        ]
        return super().statistics(captions) + REFERENCE_WEIGHT * _is_written(captions) * best


def judges_for(
    keys: Iterable[str], known: Mapping[str, TransformersModel], device: str
) -> dict[str, list[Embeddings]]:
    """By key, for those that name checkpoints. No network is loaded yet."""

    @cache
    def judge(name: str) -> Embeddings:
        found = known.get(name) or TransformersModel.find(
            name, Path(), "A metric that sees the photo"
        )
        return Embeddings(found, device)

    return {key: list(map(judge, checkpoints_of(key))) for key in keys if checkpoints_of(key)}


def _is_written(captions: Captions) -> np.ndarray:
    """An empty caption scores 0, as on every metric."""
    return np.array([bool(text.strip()) for text in captions.candidates])
