"""Every metric for a set of captions, from raw text."""

import importlib.metadata
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, get_args

import numpy as np

from captionbench import __version__
from captionbench.core.errors import UserError, did_you_mean, some_of, warn
from captionbench.core.settings import Tokenizer
from captionbench.core.transformers_model import TransformersModel
from captionbench.datasets.languages import describe_language, detect_tokenizer, foreign_share
from captionbench.datasets.photos import check_unchanged
from captionbench.scoring.cider import are_long
from captionbench.scoring.meteor import Meteor
from captionbench.scoring.meteor_process import METEOR_VERSION
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.official_spice import OfficialSpice
from captionbench.scoring.photo_match import judges_for
from captionbench.scoring.registry import (
    DEFAULT_READER,
    METRICS,
    NEED_THE_PARSER,
    checkpoints_of,
    chosen_metrics,
    metric_class,
    metrics_among,
)
from captionbench.scoring.results import Findings
from captionbench.scoring.tokenizers import PtbTokenizer, StandInTokenizer, UnicodeTokenizer
from captionbench.scoring.tools import Tools, available_tools
from captionbench.scoring.totals import checked_statistics, score_of

TOKENIZER_CHOICES = ("auto", *get_args(Tokenizer))
SPICE_CHOICES = ("spacy", "official", "none")
ImageId = TypeVar("ImageId", bound=str | int)


@dataclass(frozen=True)
class Scores(Generic[ImageId]):
    """Values are ×100. A metric that was not computed is absent.

    `statistics`, if asked for, has for each metric a row an image, which `totals.score_of` sums.
    `findings` has, for a metric that names what it counts, those words for each image.
    """

    corpus: dict[str, float]
    per_image: dict[ImageId, dict[str, float]]
    signature: dict[str, str]
    statistics: dict[str, np.ndarray] = field(default_factory=dict, compare=False)
    findings: Findings = field(default_factory=dict, compare=False)

    @classmethod
    def from_statistics(
        cls,
        ids: Sequence[ImageId],
        statistics: Mapping[str, np.ndarray],
        signature: Mapping[str, str],
        findings: Findings | None = None,
    ) -> "Scores[ImageId]":
        """`statistics` has a row for each of `ids`. What is no registered metric is left out."""
        rows = {key: statistics[key] for key in metrics_among(statistics)}
        each = {key: score_of(key, own).tolist() for key, own in rows.items()}
        return cls(
            {key: float(score_of(key, own.sum(axis=0))) for key, own in rows.items()},
            {image: {key: each[key][row] for key in rows} for row, image in enumerate(ids)},
            dict(signature),
            rows,
            findings or {},
        )


@dataclass(frozen=True)
class _References:
    """`left_out` is why the English-only metrics do not apply, if so."""

    texts: tuple[tuple[str, ...], ...]
    tokenizer: PtbTokenizer | StandInTokenizer | UnicodeTokenizer
    left_out: str
    is_foreign: bool

    def beside(self, ids: Sequence[ImageId], results: Mapping[ImageId, str]) -> Captions:
        """In tuples, so that no metric can change what the next one is given."""
        candidates = tuple(results[image] for image in ids)
        tokenized = self._tokenized, tuple(self.tokenizer.tokenize(candidates))
        return Captions(tuple(ids), self.texts, candidates, *tokenized)

    @property
    def are_long(self) -> bool:
        return are_long(map(str.split, own) for own in self._tokenized)

    @cached_property
    def _tokenized(self) -> tuple[tuple[str, ...], ...]:
        tokenized = self.tokenizer.tokenize(list(itertools.chain(*self.texts)))
        if tokenized and not any(tokenized):
            raise UserError(
                "No reference caption holds a word, so there is nothing to score against. "
                "Check the references."
            )
        rest = iter(tokenized)
        return tuple(tuple(itertools.islice(rest, len(texts))) for texts in self.texts)


class Scorer:
    """Scores many sets of results with one METEOR JVM. Use it in a `with` block.

    Metrics whose tool is missing are left out in silence: print `Tools.warning` once yourself.
    Official SPICE is the exception: it is only run when asked for, so its absence is an error.
    With `tokenizer="auto"`, each set of references gets the one that suits it. `metrics` is as
    `score.metrics`. A checkpoint that it names runs on `device`, and is looked for unless it is
    among `checkpoints`.
    `foreign` is the `foreign_share` of a whole data set. Without it, each set of references is
    judged by itself, and the tokenizer `ptb` says that they are English.
    """

    def __init__(
        self,
        spice: str = "spacy",
        tools: Tools | None = None,
        corenlp: str = "auto",
        spice_cache: str = "auto",
        tokenizer: str = "auto",
        metrics: str | Iterable[str] = "auto",
        device: str = "auto",
        checkpoints: Mapping[str, TransformersModel] | None = None,
        foreign: float | None = None,
    ) -> None:
        _check_choice("SPICE", spice, SPICE_CHOICES)
        _check_choice("The tokenizer", tokenizer, TOKENIZER_CHOICES)
        self._wanted_tokenizer: Any = tokenizer
        self._foreign = 0 if foreign is None and tokenizer == "ptb" else foreign
        self._given_tools = tools
        self._chosen = partial(chosen_metrics, metrics, spice)  # A plug-in may be loaded later.
        self._metrics: dict[type[Metric], Metric] = {}
        if "spice" in self._chosen():
            self._metrics[OfficialSpice] = OfficialSpice(corenlp, spice_cache)
        self._judges = judges_for(self._chosen(), checkpoints or {}, device)
        self._to_close = ExitStack()
        self._meteor_thread = self._to_close.enter_context(ThreadPoolExecutor(max_workers=1))
        self._references: dict[tuple[tuple[str, ...], ...], _References] = {}
        self._explained: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._to_close.close()

    def warm_up(self) -> None:
        """Start METEOR now and return at once, so that it loads during the caller's own work."""
        is_english = self._wanted_tokenizer in ("auto", "ptb")
        if is_english and "meteor" in self._chosen() and self._meteor:
            self._meteor.warm_up()

    def score(
        self,
        references: Mapping[ImageId, Sequence[str]],
        results: Mapping[ImageId, str],
        statistics: bool = False,
        photos: Mapping[ImageId, Path] | None = None,
        only: Collection[str] | None = None,
    ) -> Scores[ImageId]:
        """Score the images that have a result, in the order of `references`.

        `only` names the metrics to compute, of those that apply. No other's tool is started.
        """
        asked = self._chosen() if only is None else chosen_metrics(only)
        wanted = [name for name in self._chosen() if name in asked]
        needed = any(metric_class(name).needs_references for name in wanted)
        ids = _ids_to_score(references, results, needed)
        known = self._references_of(references, ids)
        names = [name for name in wanted if self._applies(name, known, photos is not None)]
        rows, findings = dict[str, np.ndarray](), Findings()
        if names:
            rows, findings = self._compute(names, known.beside(ids, results), photos or {})
        scores = Scores.from_statistics(ids, rows, self._signature(names, known), findings)
        return scores if statistics else replace(scores, statistics={})

    @cached_property
    def _tools(self) -> Tools:
        return self._given_tools or available_tools()

    @cached_property
    def _meteor(self) -> Meteor | None:
        java = self._tools.java
        return self._to_close.enter_context(closing(Meteor(java))) if java else None

    def _tokenizer(self, name: Tokenizer) -> PtbTokenizer | StandInTokenizer | UnicodeTokenizer:
        if name != "ptb":
            return UnicodeTokenizer(name)
        return PtbTokenizer(self._tools.java) if self._tools.java else StandInTokenizer()

    def _references_of(
        self, references: Mapping[ImageId, Sequence[str]], ids: Sequence[ImageId]
    ) -> _References:
        texts = tuple(tuple(references[image]) for image in ids)
        if texts not in self._references:
            captions, name = list(itertools.chain(*texts)), self._wanted_tokenizer
            name = detect_tokenizer(captions) if name == "auto" else name
            foreign = foreign_share(captions) if self._foreign is None else self._foreign
            left_out = _why_not_english(name, foreign)
            tokenizer = self._tokenizer(name)
            self._references[texts] = _References(texts, tokenizer, left_out, bool(foreign))
        return self._references[texts]

    def _applies(self, name: str, references: _References, has_photos: bool) -> bool:
        english = not references.left_out
        if name == "meteor":
            return english and self._tools.java is not None
        if name == "spice":
            return english
        if name in NEED_THE_PARSER:
            return english and bool(self._tools.parser)
        if name == "cider_long":
            return len(references.texts) > 1 and references.are_long
        if name == "cider" and len(references.texts) == 1:
            why = (
                "CIDEr is absent: it weighs words by how rare they are across images, so on one "
                "image it is always 0. Score two or more images to get it."
            )
        elif references.is_foreign and DEFAULT_READER in checkpoints_of(name):
            why = (
                f"The metric '{name}' is absent: its sentence encoder reads only English. Name one "
                "for the captions' language, as in photo_ref_match:ORG/JUDGE+ORG/READER."
            )
        elif metric_class(name).needs_photos and not has_photos:
            why = (
                f"The metric '{name}' is absent: it needs the photos, and none were given. Name "
                "their folder with --photos (in Python, photos=)."
            )
        else:
            return True
        if name not in self._explained:
            self._explained.add(name)
            warn(why)
        return False

    def _compute(
        self, names: Sequence[str], captions: Captions, photos: Mapping[Any, Path]
    ) -> tuple[dict[str, np.ndarray], Findings]:
        meteor, returned, findings = None, {}, {}
        if "meteor" in names and self._meteor:  # The JVM works while Python computes the rest.
            meteor = self._meteor_thread.submit(self._meteor.statistics, captions)
        for name in (name for name in names if name != "meteor"):
            metric = self._metric(name)
            given = _with_photos(name, captions, photos) if metric.needs_photos else captions
            returned[name] = metric.statistics(given)
            if found := metric.findings(given):
                findings[name] = [list(map(str, own)) for own in found]
            if name in METRICS.plugins():  # It has read the files itself.
                for photo in set(given.photos):
                    check_unchanged(photo)
        if meteor:
            returned["meteor"] = meteor.result()
        rows = {name: checked_statistics(name, returned[name], captions.ids) for name in names}
        return rows, findings

    def _metric(self, name: str) -> Metric:
        kind: Any = metric_class(name)
        if kind not in self._metrics:
            if name in self._judges:
                self._metrics[kind] = kind(*self._judges[name])
            else:
                self._metrics[kind] = (
                    kind(self._metric("spice_spacy")) if name == "made_up" else kind()
                )
        return self._metrics[kind]

    def _signature(self, names: Sequence[str], references: _References) -> dict[str, str]:
        signature = {
            "tokenizer": references.tokenizer.name,
            "captionbench": __version__,
            "pycocoevalcap": importlib.metadata.version("pycocoevalcap"),
        }
        if references.left_out:
            signature["left_out"] = references.left_out
        if "meteor" in names:
            signature["meteor"] = METEOR_VERSION
        if NEED_THE_PARSER.intersection(names):
            signature["spice_parser"] = str(self._tools.parser)
        if "spice" in names:
            signature["spice"] = "1.0"
        sources = {name: entry.plugin for name, entry in METRICS.plugins().items()}
        for name, judges in self._judges.items():
            sources[name] = "+".join(judge.checkpoint.signature for judge in judges)
        return signature | {
            f"metric_{name}": str(sources[name]) for name in names if name in sources
        }


def _with_photos(name: str, captions: Captions, photos: Mapping[Any, Path]) -> Captions:
    if missing := [image for image in captions.ids if image not in photos]:
        raise UserError(
            f"The metric '{name}' needs the photos, and these images have none: "
            f"{some_of(missing)}. Add them, or leave the metric out."
        )
    return replace(captions, photos=tuple(_as_path(photos[image]) for image in captions.ids))


def _as_path(photo: Path | str) -> Path:
    return photo if isinstance(photo, Path) else Path(photo)  # A `KnownPhoto` must stay one.


def _check_choice(noun: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(
            f"{noun} must be one of {', '.join(choices)}, not '{value}'. "
            + did_you_mean(value, choices)
        )


def _why_not_english(tokenizer: Tokenizer, foreign: float) -> str:
    if not foreign and tokenizer != "characters":
        return ""
    cause = f"in {describe_language(foreign)}" if foreign else "split into characters"
    return f"METEOR and SPICE are left out: they need English words, and the captions are {cause}."


def _ids_to_score(
    references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str], are_needed: bool
) -> list[ImageId]:
    if not results:
        raise UserError("There are no captions to score. Give a caption for at least one image.")
    if unknown := [
        image
        for image in results
        if not references.get(image) and (are_needed or image not in references)
    ]:
        raise UserError(
            f"No reference caption for these images: {some_of(unknown)}. "
            "Add their references, or leave them out of the results."
        )
    return [image for image in references if image in results]
