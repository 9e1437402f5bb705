"""Reads a caption's phrases from left to right and writes down its scene graph as tuples."""

from collections.abc import Sequence
from dataclasses import dataclass

from captionbench.scoring.spice.matching import Fact
from captionbench.scoring.spice.phrases import NounPhrase, Phrase, Preposition
from captionbench.scoring.spice.words import VERBS, Kind, Word


def scene_facts(phrases: Sequence[Phrase]) -> tuple[Fact, ...]:
    return _Reader(phrases).read()


@dataclass
class _Link:
    """A verb or preposition that awaits its object."""

    subjects: list[str]
    relation: str


class _Reader:
    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._phrases = phrases
        self._position = 0
        self._facts: list[Fact] = []
        self._subjects: list[str] = []
        self._nearest: list[str] = []
        self._verb: _Link | None = None

    def read(self) -> tuple[Fact, ...]:
        while (phrase := self._peek()) is not None:
            if isinstance(phrase, NounPhrase):
                self._subjects = self._read_nouns()
                self._verb = None
            elif isinstance(phrase, Preposition):
                relation = self._read_prepositions()
                self._relate(_Link(self._nearest, relation), self._read_nouns())
            elif phrase.kind in VERBS:
                self._position += 1
                self._verb = _Link(self._subjects, phrase.lemma)
                relation = f"{phrase.lemma} {self._read_prepositions()}".strip()
                self._relate(_Link(self._subjects, relation), self._read_nouns())
            else:
                self._position += 1
        return tuple(dict.fromkeys(self._facts))

    def _peek(self, offset: int = 0) -> Phrase | None:
        position = self._position + offset
        return self._phrases[position] if 0 <= position < len(self._phrases) else None

    def _read_prepositions(self) -> str:
        texts = []
        while isinstance(phrase := self._peek(), Preposition):
            self._position += 1
            texts.append(phrase.text)
            if phrase.noun:
                self._facts.append((phrase.noun,))
        return " ".join(texts)

    def _read_nouns(self) -> list[str]:
        heads = []
        while isinstance(phrase := self._peek(), NounPhrase):
            self._position += 1
            if phrase.head:
                heads.append(phrase.head)
                self._facts.append((phrase.head,))
                self._facts += [(phrase.head, attribute) for attribute in phrase.attributes]
            after = self._peek()
            if isinstance(after, Word) and after.kind is Kind.CONJUNCTION:
                self._position += 1
        self._nearest = heads
        return heads

    def _relate(self, link: _Link, objects: list[str]) -> None:
        self._facts += [(s, link.relation, o) for s in link.subjects for o in objects]
