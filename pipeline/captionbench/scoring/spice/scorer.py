"""From captions to one F1 per image."""

from collections.abc import Iterable, Sequence
from itertools import chain

from captionbench.scoring.spice.matching import Fact, f1_score
from captionbench.scoring.spice.model import EnglishModel
from captionbench.scoring.spice.phrases import group_phrases
from captionbench.scoring.spice.scene_graph import scene_facts
from captionbench.scoring.spice.synonyms import Synonyms
from captionbench.scoring.spice.words import classify_words


class SpacySpice:
    """Scores PTB-tokenized, lower-case captions. Each distinct caption is parsed once."""

    def __init__(self) -> None:
        self._model = EnglishModel()
        self._synonyms = Synonyms.from_meteor_jar()
        self._facts: dict[str, tuple[Fact, ...]] = {}

    def score(self, references: Sequence[Sequence[str]], candidates: Sequence[str]) -> list[float]:
        """The F1 of each candidate's tuples against those of its references, from 0 to 1."""
        if len(references) != len(candidates):
            raise ValueError(f"{len(candidates)} candidates for {len(references)} reference sets")
        self._parse(chain(candidates, *references))
        return [
            f1_score(
                self._facts[candidate],
                [fact for caption in captions for fact in self._facts[caption]],
                self._synonyms,
            )
            for captions, candidate in zip(references, candidates, strict=True)
        ]

    def tuples(self, caption: str) -> tuple[Fact, ...]:
        """The objects, attributes and relations that a caption is scored on."""
        self._parse([caption])
        return self._facts[caption]

    def _parse(self, captions: Iterable[str]) -> None:
        unseen = [caption for caption in dict.fromkeys(captions) if caption not in self._facts]
        for caption, tokens in zip(unseen, self._model.tag(unseen), strict=True):
            words = classify_words(tokens, self._model.lexicon)
            self._facts[caption] = scene_facts(group_phrases(words))
