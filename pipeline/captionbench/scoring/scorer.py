"""Every metric for a set of captions, from raw text."""

import importlib.metadata
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Self, TypeVar

from captionbench import __version__
from captionbench.errors import UserError, did_you_mean, some_of, warn
from captionbench.scoring.keys import METRIC_KEYS
from captionbench.scoring.meteor import METEOR_VERSION, Meteor
from captionbench.scoring.ngram_metrics import Metric, References, bleu, cider, rouge_l
from captionbench.scoring.official_spice import OfficialSpice
from captionbench.scoring.ptb_tokenizer import PtbTokenizer
from captionbench.scoring.spice import SpacySpice
from captionbench.scoring.standin_tokenizer import StandInTokenizer
from captionbench.scoring.tools import Tools, available_tools

SPICE_CHOICES = ("spacy", "official", "none")
ImageId = TypeVar("ImageId", bound=str | int)


@dataclass(frozen=True)
class Scores(Generic[ImageId]):
    """Values are ×100. A metric that was not computed is absent."""

    corpus: dict[str, float]
    per_image: dict[ImageId, dict[str, float]]
    signature: dict[str, str]


class Scorer:
    """Scores many sets of results with one METEOR JVM. Use it in a `with` block.

    Metrics whose tool is missing are left out in silence: print `Tools.warning` once yourself.
    Official SPICE is the exception: it is only run when asked for, so its absence is an error.
    """

    def __init__(
        self,
        spice: str = "spacy",
        tools: Tools | None = None,
        corenlp: str = "auto",
        spice_cache: str = "auto",
    ) -> None:
        if spice not in SPICE_CHOICES:
            raise UserError(
                f"SPICE must be one of {', '.join(SPICE_CHOICES)}, not '{spice}'. "
                + did_you_mean(spice, SPICE_CHOICES)
            )
        self._wants_spice = spice == "spacy"
        self._official_spice = OfficialSpice(corenlp, spice_cache) if spice == "official" else None
        self._given_tools = tools
        self._meteor: Meteor | None = None
        self._meteor_thread = ThreadPoolExecutor(max_workers=1)
        self._tokenized_references: dict[tuple[tuple[str, ...], ...], References] = {}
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
        if self._meteor is None and self._tools.java is not None:
            self._meteor = Meteor(self._tools.java)

    def score(
        self, references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str]
    ) -> Scores[ImageId]:
        """Score the images that have a result, in the order of `references`."""
        ids = _ids_to_score(references, results)
        self.warm_up()
        metrics = self._compute(*self._tokenize(ids, references, results))
        keys = [key for key in METRIC_KEYS if key in metrics]
        return Scores(
            corpus={key: 100 * float(metrics[key].corpus) for key in keys},
            per_image={
                image: {key: 100 * float(metrics[key].per_image[row]) for key in keys}
                for row, image in enumerate(ids)
            },
            signature=self._signature(),
        )

    def cider(
        self, references: Mapping[ImageId, Sequence[str]], results: Mapping[ImageId, str]
    ) -> float:
        """The corpus CIDEr of `score`, without the time that the other metrics take."""
        ids = _ids_to_score(references, results)
        return 100 * float(cider(*self._tokenize(ids, references, results)).corpus)

    @cached_property
    def _tools(self) -> Tools:
        return self._given_tools or available_tools()

    @cached_property
    def _tokenizer(self) -> PtbTokenizer | StandInTokenizer:
        return PtbTokenizer(self._tools.java) if self._tools.java else StandInTokenizer()

    @cached_property
    def _spice(self) -> SpacySpice | None:
        return SpacySpice() if self._wants_spice and self._tools.parser else None

    def _tokenize(
        self,
        ids: Sequence[ImageId],
        references: Mapping[ImageId, Sequence[str]],
        results: Mapping[ImageId, str],
    ) -> tuple[References, list[str]]:
        return (
            self._tokenize_references([references[image] for image in ids]),
            self._tokenizer.tokenize([results[image] for image in ids]),
        )

    def _tokenize_references(self, references: References) -> References:
        key = tuple(map(tuple, references))
        if key not in self._tokenized_references:
            tokenized = self._tokenizer.tokenize(list(itertools.chain.from_iterable(key)))
            if not any(tokenized):
                raise UserError(
                    "No reference caption holds a word, so there is nothing to score against. "
                    "Check the references."
                )
            rest = iter(tokenized)
            self._tokenized_references[key] = [[next(rest) for _ in texts] for texts in key]
        return self._tokenized_references[key]

    def _compute(self, references: References, candidates: Sequence[str]) -> dict[str, Metric]:
        meteor = None
        if self._meteor is not None:  # The JVM works while Python computes the rest.
            meteor = self._meteor_thread.submit(self._meteor.score, references, candidates)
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
        if self._spice is not None:
            metrics["spice_spacy"] = Metric.mean_of(self._spice.score(references, candidates))
        if self._official_spice is not None:
            metrics["spice"] = Metric.mean_of(self._official_spice.score(references, candidates))
        if meteor is not None:
            metrics["meteor"] = Metric(*meteor.result())
        return metrics

    def _signature(self) -> dict[str, str]:
        signature = {
            "tokenizer": self._tokenizer.name,
            "captionbench": __version__,
            "pycocoevalcap": importlib.metadata.version("pycocoevalcap"),
        }
        if self._meteor is not None:
            signature["meteor"] = METEOR_VERSION
        if self._spice is not None:
            signature["spice_parser"] = str(self._tools.parser)
        if self._official_spice is not None:
            signature["spice"] = "1.0"
        return signature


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
