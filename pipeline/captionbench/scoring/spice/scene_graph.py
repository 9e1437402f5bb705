"""Reads a caption's phrases from left to right and writes down its scene graph as tuples.

Attachment follows fixed rules, so that the same wording gives the same tuples in a candidate and
in its references.
"""

from collections.abc import Sequence

from captionbench.scoring.spice.matching import Fact
from captionbench.scoring.spice.phrases import NounPhrase, Phrase, Preposition
from captionbench.scoring.spice.words import PARTICIPLES, TENSED, VERBS, Kind, Word

# A participle passes over the noun after these: "sits on a wall eating" is not about the wall.
_PLACE_PREPOSITIONS = frozenset(
    {"in", "on", "on top of", "into", "down", "up", "through", "over", "across", "along", "under"}
)


def scene_facts(phrases: Sequence[Phrase]) -> tuple[Fact, ...]:
    return _Reader(phrases).read()


class _Reader:
    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._phrases = phrases
        self._position = 0
        self._facts: list[Fact] = []
        self._subjects: list[str] = []
        self._members: list[str] = []  # the subjects, or the "people" of "a group of people"
        self._nearest: list[str] = []  # the last noun, with those that "and" joins to it
        self._actors: list[str] = []  # those of the clause's last verb
        self._clause_is_tensed = False

    def read(self) -> tuple[Fact, ...]:
        while (phrase := self._peek()) is not None:
            if isinstance(phrase, NounPhrase):
                self._read_subject()
            elif isinstance(phrase, Preposition):
                self._read_prepositional_phrase()
            elif phrase.kind in VERBS:
                self._read_verb(phrase)
            elif phrase.kind is Kind.BE:
                self._read_copula()
            else:
                self._position += 1
        return tuple(dict.fromkeys(self._facts))

    def _peek(self, offset: int = 0) -> Phrase | None:
        position = self._position + offset
        return self._phrases[position] if 0 <= position < len(self._phrases) else None

    def _kind(self, offset: int = 0) -> Kind | None:
        phrase = self._peek(offset)
        return phrase.kind if isinstance(phrase, Word) else None

    def _read_subject(self) -> None:
        self._clause_is_tensed = False
        # A pronoun has no head, and stands for the subject before it.
        if heads := self._read_nouns():
            self._subjects = self._members = heads
            self._actors = []

    def _read_prepositional_phrase(self) -> None:
        is_predicate = self._kind(-1) is Kind.BE and self._kind(-2) is not Kind.RELATIVE
        anchors = self._subjects if is_predicate else self._nearest
        verb = self._peek(-2)
        preposition = self._read_prepositions()
        objects = self._read_nouns()
        if preposition == "of":
            self._relate(anchors[-1:], preposition, objects)
            if objects and anchors is self._members:
                self._members = objects
            return
        self._relate(anchors if anchors is self._subjects else anchors[:1], preposition, objects)
        if isinstance(verb, Word) and verb.kind in VERBS:
            # "rides a horse on a beach" places both the horse and the riding.
            self._relate(self._actors, f"{verb.lemma} {preposition}", objects)

    def _read_copula(self) -> None:
        described = self._nearest if self._kind(-1) is Kind.RELATIVE else self._subjects
        self._clause_is_tensed |= self._kind(-1) is not Kind.RELATIVE
        self._position += 1
        complement = self._peek()
        if isinstance(complement, NounPhrase) and complement.head is None:
            self._position += 1
            self._facts += [(name, label) for name in described for label in complement.attributes]
        elif described and self._kind(1) is Kind.PRESENT_PARTICIPLE:
            self._read_nouns()  # in "two men are ice fishing", ice is no new subject

    def _read_verb(self, verb: Word) -> None:
        actors = self._actors_of(verb)
        self._actors = actors
        self._clause_is_tensed |= verb.kind in TENSED and self._kind(-1) is not Kind.RELATIVE
        self._position += 1
        if verb.lemma == "have" and self._kind() in {Kind.PAST_PARTICIPLE, Kind.BE}:
            return
        relation = f"{verb.lemma} {self._read_prepositions()}".strip()
        if objects := self._read_nouns():
            self._relate(actors, relation, objects)
        else:
            self._facts += [(actor, verb.lemma) for actor in actors]

    def _actors_of(self, verb: Word) -> list[str]:
        before = self._kind(-2) if self._kind(-1) is Kind.BE else self._kind(-1)
        if before is Kind.RELATIVE:
            return self._nearest
        if verb.kind in PARTICIPLES and isinstance(self._peek(-1), NounPhrase):
            # "a man in a hat holding ..." tells of the man, "... a hat made of" tells of the hat.
            link = self._peek(-2)
            after_place = isinstance(link, Preposition) and link.text in _PLACE_PREPOSITIONS
            if verb.kind is Kind.PRESENT_PARTICIPLE and (after_place or not self._actors):
                return self._members
            return self._nearest
        if verb.kind is Kind.FINITE_VERB or self._kind(-1) is Kind.BE:
            return self._subjects
        return self._actors or self._subjects

    def _read_prepositions(self) -> str:
        texts = []
        while isinstance(phrase := self._peek(), Preposition):
            self._position += 1
            texts.append(phrase.text)
            if phrase.noun:
                self._facts.append((phrase.noun,))
        return " ".join(texts)

    def _read_nouns(self) -> list[str]:
        """The heads of a list of noun phrases. The tokenizer has removed its commas."""
        heads: list[str] = []
        while isinstance(phrase := self._peek(), NounPhrase):
            self._position += 1
            heads += self._describe(phrase)
            joined = self._kind() is Kind.CONJUNCTION and isinstance(self._peek(1), NounPhrase)
            self._position += joined
            if self._clause_is_tensed and self._kind(1) in TENSED:
                break  # the next noun phrase is the subject of a new clause
        self._nearest = heads or self._nearest
        return heads

    def _describe(self, phrase: NounPhrase) -> list[str]:
        if phrase.head is None:
            return []
        self._facts.append((phrase.head,))
        self._facts += [(phrase.head, attribute) for attribute in phrase.attributes]
        if phrase.owner:
            self._relate(self._describe(phrase.owner), "have", [phrase.head])
        if phrase.owned_by_subject:
            self._relate(self._members[:1], "have", [phrase.head])
        return [phrase.head]

    def _relate(self, subjects: Sequence[str], relation: str, objects: Sequence[str]) -> None:
        self._facts += [(subject, relation, name) for subject in subjects for name in objects]
