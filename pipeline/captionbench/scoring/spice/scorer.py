"""From captions to one F1 per image."""

from collections.abc import Iterable, Sequence
from itertools import chain

from captionbench.core.progress import progress_bar
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.spice.matching import Fact, Graph, f1_score
from captionbench.scoring.spice.misreadings import readings
from captionbench.scoring.spice.model import EnglishModel
from captionbench.scoring.spice.phrases import group_phrases
from captionbench.scoring.spice.scene_graph import scene_graph
from captionbench.scoring.spice.synonyms import Synonyms
from captionbench.scoring.spice.words import Word, classify_words

LETTERS_WORTH_A_BAR = 200_000  # which take some seconds


class SpacySpice(Metric):
    """Scores PTB-tokenized, lower-case captions. Each distinct caption is parsed once."""

    title = "SPICE (spaCy)"

    def __init__(self) -> None:
        self._model = EnglishModel()
        self.synonyms = Synonyms.from_meteor_jar()
        self._words: dict[str, Sequence[Word]] = {}
        self._graphs: dict[str, Graph] = {}

    def statistics(self, captions: Captions) -> list[float]:
        return self.score(captions.tokenized_references, captions.tokenized_candidates)

    def score(self, references: Sequence[Sequence[str]], candidates: Sequence[str]) -> list[float]:
        """The F1 of each candidate's tuples against those of its references, from 0 to 1."""
        if len(references) != len(candidates):
            raise ValueError(f"{len(candidates)} candidates for {len(references)} reference sets")
        self.parse(chain(candidates, *references))
        return [
            f1_score(
                self._graphs[candidate],
                [self._graphs[caption] for caption in captions],
                self.synonyms,
            )
            for captions, candidate in zip(references, candidates, strict=True)
        ]

    def tuples(self, caption: str) -> tuple[Fact, ...]:
        """The objects, attributes and relations that official SPICE is likely to find."""
        return tuple(fact for fact, chance in self.chances(caption).items() if chance >= 0.5)

    def chances(self, caption: str) -> dict[Fact, float]:
        """Every tuple that a caption is scored on, with how much it counts, up to 1."""
        self.parse([caption])
        return dict(self._graphs[caption])

    def objects(self, caption: str) -> list[str]:
        """The things that it names, without official SPICE's misreadings."""
        self.parse([caption])
        graph = scene_graph(group_phrases(self._words[caption]))
        return [fact[0] for fact, chance in graph.items() if len(fact) == 1 and chance >= 0.5]

    def parse(self, captions: Iterable[str]) -> None:
        """Many at once, which is faster than each when it is first needed."""
        unseen = [caption for caption in dict.fromkeys(captions) if caption not in self._graphs]
        if not unseen:  # as for each caption that is looked up later, which needs no bar
            return
        is_long = sum(map(len, unseen)) >= LETTERS_WORTH_A_BAR
        bar = progress_bar("parse for SPICE", len(unseen), "caption", 0, is_long, is_watched=False)
        with bar:
            for caption, tokens in zip(unseen, self._model.tag(unseen), strict=True):
                self._words[caption] = classify_words(tokens, self._model.lexicon)
                self._graphs[caption] = _mean_graph(self._words[caption])
                bar.update()


def _mean_graph(words: Sequence[Word]) -> Graph:
    """The scene graphs of all of a caption's readings, weighted by their chances."""
    total: dict[Fact, float] = {}
    for weight, reading in readings(words):
        for fact, chance in scene_graph(group_phrases(reading)).items():
            total[fact] = total.get(fact, 0) + weight * chance
    return {fact: round(chance, 6) for fact, chance in total.items()}
