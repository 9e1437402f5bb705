"""Every metric for a set of captions, from raw text."""

import importlib.metadata
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Self, TypeVar, get_args

import numpy as np

from captionbench import __version__
from captionbench.core.errors import UserError, did_you_mean, some_of, warn
from captionbench.core.settings import Tokenizer
from captionbench.datasets.languages import detect_tokenizer, is_english
from captionbench.scoring.keys import BLEU_KEYS, METRIC_KEYS
from captionbench.scoring.meteor import METEOR_VERSION, Meteor
from captionbench.scoring.ngram_metrics import Metric, References, bleu, cider, rouge_l
from captionbench.scoring.official_spice import OfficialSpice
from captionbench.scoring.spice import SpacySpice
from captionbench.scoring.tokenizers import PtbTokenizer, StandInTokenizer, UnicodeTokenizer
from captionbench.scoring.tools import Tools, available_tools
from captionbench.scoring.totals import bleu_statistics, mean_statistics, meteor_statistics

TOKENIZER_CHOICES = ("auto", *get_args(Tokenizer))
SPICE_CHOICES = ("spacy", "official", "none")
ImageId = TypeVar("ImageId", bound=str | int)


@dataclass(frozen=True)
class Scores(Generic[ImageId]):
    """Values are ×100. A metric that was not computed is absent.

    `statistics`, if asked for, has for each metric a row an image, which `totals.score_of` sums.
    """

    corpus: dict[str, float]
    per_image: dict[ImageId, dict[str, float]]
    signature: dict[str, str]
    statistics: dict[str, np.ndarray] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class _Tokenized:
    """References as words. `left_out` is why the English-only metrics do not apply, if so."""

    references: References
    tokenizer: PtbTokenizer | StandInTokenizer | UnicodeTokenizer
    left_out: str


class Scorer:
    """Scores many sets of results with one METEOR JVM. Use it in a `with` block.

    Metrics whose tool is missing are left out in silence: print `Tools.warning` once yourself.
    Official SPICE is the exception: it is only run when asked for, so its absence is an error.
    With `tokenizer="auto"`, each set of references gets the one that suits it.
    """

    def __init__(
        self,
        spice: str = "spacy",
        tools: Tools | None = None,
        corenlp: str = "auto",
        spice_cache: str = "auto",
        tokenizer: str = "auto",
    ) -> None:
        _check_choice("SPICE", spice, SPICE_CHOICES)
        _check_choice("The tokenizer", tokenizer, TOKENIZER_CHOICES)
        self._wanted_tokenizer: Any = tokenizer
        self._wants_spice = spice == "spacy"
        self._official_spice = OfficialSpice(corenlp, spice_cache) if spice == "official" else None
        self._given_tools = tools
        self._meteor: Meteor | None = None
        self._meteor_thread = ThreadPoolExecutor(max_workers=1)
        self._tokenized_references: dict[tuple[tuple[str, ...], ...], _Tokenized] = {}
        self._explained_cider = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._meteor is not None:
            self._meteor.close()
        self._meteor_thread.shutdown()

    def warm_up(self) -> None:
        """Start METEOR now and return at once, so that it loads during the caller's own work."""
        if self._wanted_tokenizer in ("auto", "ptb"):
            self._start_meteor()

    def score(
        self,
        references: Mapping[ImageId, Sequence[str]],
        results: Mapping[ImageId, str],
        statistics: bool = False,
    ) -> Scores[ImageId]:
        """Score the images that have a result, in the order of `references`."""
        ids = _ids_to_score(references, results)
        tokenized = self._tokenize_references([references[image] for image in ids], True)
        candidates = tokenized.tokenizer.tokenize([results[image] for image in ids])
        metrics, lines = self._compute(tokenized.references, candidates, not tokenized.left_out)
        keys = [key for key in METRIC_KEYS if key in metrics]
        rows = {}
        if statistics:
            rows = {key: mean_statistics(metrics[key].per_image) for key in keys}
            rows |= dict.fromkeys(BLEU_KEYS, bleu_statistics(tokenized.references, candidates))
            rows |= {"meteor": meteor_statistics(lines)} if lines else {}
        return Scores(
            corpus={key: 100 * float(metrics[key].corpus) for key in keys},
            per_image={
                image: {key: 100 * float(metrics[key].per_image[row]) for key in keys}
                for row, image in enumerate(ids)
            },
            signature=self._signature(tokenized),
            statistics=rows,
        )

    def cider(
        self, references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str]
    ) -> float:
        """The corpus CIDEr of `score`, without the time that the other metrics take."""
        return 100 * float(self.cider_by_image(references, results).corpus)

    def cider_by_image(
        self, references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str]
    ) -> Metric:
        """Not yet × 100."""
        ids = _ids_to_score(references, results)
        tokenized = self._tokenize_references([references[image] for image in ids], False)
        candidates = tokenized.tokenizer.tokenize([results[image] for image in ids])
        return cider(tokenized.references, candidates)

    @cached_property
    def _tools(self) -> Tools:
        return self._given_tools or available_tools()

    @cached_property
    def _spice(self) -> SpacySpice | None:
        return SpacySpice() if self._wants_spice and self._tools.parser else None

    def _start_meteor(self) -> None:
        if self._meteor is None and self._tools.java is not None:
            self._meteor = Meteor(self._tools.java)

    def _tokenizer(self, name: Tokenizer) -> PtbTokenizer | StandInTokenizer | UnicodeTokenizer:
        if name != "ptb":
            return UnicodeTokenizer(name)
        return PtbTokenizer(self._tools.java) if self._tools.java else StandInTokenizer()

    def _tokenize_references(self, references: References, for_meteor: bool) -> _Tokenized:
        key = tuple(map(tuple, references))
        if key not in self._tokenized_references:
            captions = list(itertools.chain.from_iterable(key))
            name = self._wanted_tokenizer
            name = detect_tokenizer(captions) if name == "auto" else name
            tokenizer, left_out = self._tokenizer(name), _why_not_english(name, captions)
            if for_meteor and not left_out:  # It loads while the tokenizer runs.
                self._start_meteor()
            tokenized = tokenizer.tokenize(captions)
            if not any(tokenized):
                raise UserError(
                    "No reference caption holds a word, so there is nothing to score against. "
                    "Check the references."
                )
            rest = iter(tokenized)
            by_image = [[next(rest) for _ in texts] for texts in key]
            self._tokenized_references[key] = _Tokenized(by_image, tokenizer, left_out)
        return self._tokenized_references[key]

    def _compute(
        self, references: References, candidates: Sequence[str], english: bool
    ) -> tuple[dict[str, Metric], list[str]]:
        """The metrics, and METEOR's counts."""
        meteor = None
        if english:
            self._start_meteor()
        if english and self._meteor is not None:  # The JVM works while Python computes the rest.
            meteor = self._meteor_thread.submit(self._meteor.score_in_full, references, candidates)
        metrics = bleu(references, candidates)
        metrics["rouge_l"] = rouge_l(references, candidates)
        if len(candidates) > 1:
            metrics["cider"] = cider(references, candidates)
        elif not self._explained_cider:
            self._explained_cider = True
            warn(
                "CIDEr is absent: it weighs words by how rare they are across images, so on one "
                "image it is always 0. Score two or more images to get it."
            )
        if english and self._spice is not None:
            metrics["spice_spacy"] = Metric.mean_of(self._spice.score(references, candidates))
        if english and self._official_spice is not None:
            metrics["spice"] = Metric.mean_of(self._official_spice.score(references, candidates))
        if meteor is None:
            return metrics, []
        corpus, per_image, lines = meteor.result()
        return {**metrics, "meteor": Metric(corpus, per_image)}, lines

    def _signature(self, tokenized: _Tokenized) -> dict[str, str]:
        signature = {
            "tokenizer": tokenized.tokenizer.name,
            "captionbench": __version__,
            "pycocoevalcap": importlib.metadata.version("pycocoevalcap"),
        }
        if tokenized.left_out:
            return {**signature, "left_out": tokenized.left_out}
        if self._meteor is not None:
            signature["meteor"] = METEOR_VERSION
        if self._spice is not None:
            signature["spice_parser"] = str(self._tools.parser)
        if self._official_spice is not None:
            signature["spice"] = "1.0"
        return signature


def _check_choice(noun: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(
            f"{noun} must be one of {', '.join(choices)}, not '{value}'. "
            + did_you_mean(value, choices)
        )


def _why_not_english(tokenizer: Tokenizer, captions: Sequence[str]) -> str:
    if tokenizer == "ptb" or (tokenizer != "characters" and is_english(captions)):
        return ""
    cause = "split into characters" if is_english(captions) else "in another language"
    return f"METEOR and SPICE are left out: they need English words, and the captions are {cause}."


def _ids_to_score(
    references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str]
) -> list[ImageId]:
    if not results:
        raise UserError("There are no captions to score. Give a caption for at least one image.")
    if unknown := [image for image in results if not references.get(image)]:
        raise UserError(
            f"No reference caption for these images: {some_of(unknown)}. "
            "Add their references, or leave them out of the results."
        )
    return [image for image in references if image in results]
