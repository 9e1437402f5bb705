"""Reads a caption's phrases from left to right and writes down its scene graph.

Each fact gets the chance that official SPICE finds it in that construction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from captionbench.scoring.spice.matching import Fact, Graph
from captionbench.scoring.spice.phrases import NounPhrase, Phrase, Preposition
from captionbench.scoring.spice.words import PARTICIPLES, TENSED, VERBS, Kind, Word

# Even a plain noun is sometimes lost, in no pattern that a rule could follow.
_OBJECT_CHANCE = 0.96
# Nouns, each with the chance that it is the one meant.
_Nouns = Mapping[str, float]


@dataclass
class _Action:
    lemma: str
    actors: _Nouns


def scene_graph(phrases: Sequence[Phrase]) -> Graph:
    return _Reader(phrases).read()


def _each(names: Sequence[str], chance: float = 1) -> dict[str, float]:
    return dict.fromkeys(names, chance)


def _scaled(nouns: _Nouns, factor: float) -> dict[str, float]:
    return {name: chance * factor for name, chance in nouns.items()}


class _Reader:
    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._phrases = phrases
        self._position = 0
        self._facts: dict[Fact, float] = {}
        self._subjects: list[str] = []
        self._nearest: list[str] = []  # the last noun, with those that "and" joins to it
        self._action: _Action | None = None  # the clause's last verb
        self._link = ""  # the last noun's preposition, or "subject", "object" or "list"
        self._clause_is_tensed = False
        self._is_fragment = not any(
            isinstance(phrase, Word) and phrase.kind in TENSED for phrase in phrases
        )

    def read(self) -> Graph:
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
        return self._facts

    def _peek(self, offset: int = 0) -> Phrase | None:
        position = self._position + offset
        return self._phrases[position] if 0 <= position < len(self._phrases) else None

    def _kind(self, offset: int = 0) -> Kind | None:
        phrase = self._peek(offset)
        return phrase.kind if isinstance(phrase, Word) else None

    def _read_subject(self) -> None:
        continues_list = isinstance(self._peek(-1), NounPhrase)
        self._clause_is_tensed = False
        heads = self._read_nouns()
        if continues_list and self._subjects and self._kind() not in TENSED:
            self._link = "list"
        elif heads:  # a pronoun has no head, and stands for the subject before it
            self._subjects, self._action, self._link = heads, None, "subject"

    def _read_prepositional_phrase(self) -> None:
        after_be, relative = self._kind(-1) is Kind.BE, self._kind(-2) is Kind.RELATIVE
        nearest, link = self._nearest, self._link
        preposition = self._link = self._read_prepositions()
        objects = self._read_objects()
        if after_be and relative:
            self._strand(nearest, preposition, objects)
        elif after_be:
            self._relate(_each(self._subjects, 0.85), preposition, objects)
        elif preposition == "of":
            self._relate(_each(nearest[-1:], 0.95), preposition, objects)
        else:
            near, far = attachment(preposition, link, self._action is not None)
            if link == "subject" and self._is_fragment and self._kind() is Kind.PRESENT_PARTICIPLE:
                near = 0.7  # "a bird in a pot eating" may be parsed as a clause about the pot
            anchors = _each(nearest, near / 3) | _each(nearest[:1], near)
            self._place(anchors, preposition, objects)
            if self._action:
                relation = f"{self._action.lemma} {preposition}"
                self._relate(_scaled(self._action.actors, far), relation, objects)
            else:
                self._place(_each(self._subjects, far), preposition, objects)

    def _place(self, anchors: _Nouns, preposition: str, objects: _Nouns) -> None:
        """On a noun, "in front of a barn" often falls apart into "in front" and "of a barn"."""
        if preposition in {"in front of", "on top of"}:
            first, noun, _ = preposition.split()
            apart = 0.7 if set(anchors) <= set(self._subjects) else 0.15
            self._relate(_scaled(anchors, apart), first, {noun: 1})
            self._relate(_scaled(anchors, apart), "of", objects)
            anchors = _scaled(anchors, 1 - apart)
        self._relate(anchors, preposition, objects)

    def _strand(self, nouns: Sequence[str], preposition: str, objects: _Nouns) -> None:
        """Of "a vase that is on top of a table", only "a vase of a table" is left."""
        if preposition.endswith(" of"):
            self._relate(_each(nouns, 0.8), "of", objects)

    def _read_copula(self) -> None:
        described = self._nearest if self._kind(-1) is Kind.RELATIVE else self._subjects
        self._clause_is_tensed |= self._kind(-1) is not Kind.RELATIVE
        self._position += 1
        complement = self._peek()
        if isinstance(complement, NounPhrase) and complement.head is None:
            self._position += 1
            for label in complement.attributes:
                self._qualify(_each(described, 0.5), label)
        elif described and self._kind(1) is Kind.PRESENT_PARTICIPLE:
            self._read_nouns()  # in "two men are ice fishing", ice is no new subject

    def _read_verb(self, verb: Word) -> None:
        before, nearest = self._peek(-1), self._nearest
        relative = self._kind(-2 if self._kind(-1) is Kind.BE else -1) is Kind.RELATIVE
        bare_participle = verb.kind in PARTICIPLES and isinstance(before, NounPhrase)
        may_be_adjective = self._lacks_auxiliary(verb) and self._follows_and()
        actors = {} if relative else self._actors_of(verb)
        self._action = _Action(verb.lemma, actors)
        self._clause_is_tensed |= verb.kind in TENSED and not relative
        self._position += 1
        if verb.lemma == "have" and self._kind() in {Kind.PAST_PARTICIPLE, Kind.BE}:
            return
        preposition = self._read_prepositions()
        self._link = preposition or "object"
        objects = self._read_objects()
        if relative:
            self._strand(nearest, preposition, objects)
        if may_be_adjective and preposition:  # a black and white cat that sits, and is on a bed
            self._qualify(_each(nearest, 0.5), verb.lemma)
            self._relate(_each(nearest, 0.5), preposition, objects)
        if not objects and not bare_participle:
            self._qualify(_scaled(actors, 0.8), verb.lemma)
        elif preposition == "next to":  # "next" is often read as an adverb
            self._relate(_scaled(actors, 0.6), f"{verb.lemma} to", objects)
            self._relate(_scaled(actors, 0.4), f"{verb.lemma} next to", objects)
        else:
            self._relate(actors, f"{verb.lemma} {preposition}".strip(), objects)

    def _actors_of(self, verb: Word) -> _Nouns:
        """Passives, infinitives and participles after "while" have none in official SPICE."""
        before = self._peek(-1)
        if self._kind(-1) is Kind.BE:
            return {} if verb.kind is Kind.PAST_PARTICIPLE else _each(self._subjects)
        if verb.kind is Kind.FINITE_VERB:
            return _each(self._subjects, 0.9 if self._link == "subject" else 0.7)
        if verb.kind is Kind.INFINITIVE or self._kind(-1) is Kind.SUBORDINATOR:
            return {}
        if not isinstance(before, NounPhrase):
            return _scaled(self._action.actors if self._action else _each(self._subjects), 0.3)
        if verb.kind is Kind.PAST_PARTICIPLE:
            return self._actors_of_past_form()
        if self._lacks_auxiliary(verb):
            return _each(self._nearest, self._chance_of_keeping_actor(before))
        return _each(self._nearest, {"object": 0.4, "of": 0.9}.get(self._link, 0.8))

    def _actors_of_past_form(self) -> _Nouns:
        """It may pass for a missing main verb: "a man on a snow covered slope" covers the slope."""
        if self._is_fragment and isinstance(self._peek(1), NounPhrase):
            return _each(self._subjects, 0.9)
        if self._is_fragment and self._link not in {"subject", "with", "list"}:
            return _each([*self._subjects, *self._nearest], 0.45)
        return _each(self._nearest, 0.9)

    def _lacks_auxiliary(self, verb: Word) -> bool:
        """As in "a man riding a horse", where nothing else could be the main verb."""
        ahead = (self._kind(offset) for offset in range(len(self._phrases) - self._position))
        return (
            verb.kind is Kind.PRESENT_PARTICIPLE
            and self._is_fragment
            and self._link == "subject"
            and Kind.PAST_PARTICIPLE not in ahead
        )

    def _chance_of_keeping_actor(self, subject: NounPhrase) -> float:
        """The participle is made the main verb, without a subject, unless that subject is heavy."""
        if len(self._subjects) > 1 or subject.counted:
            return 0.9
        return 0.4 if self._follows_and() or subject.plural or subject.attributes[1:] else 0.05

    def _follows_and(self) -> bool:
        """Whether "and" is in, or just before, the noun phrase before this word."""
        before = self._peek(-1)
        return isinstance(before, NounPhrase) and (
            before.joined or self._kind(-2) is Kind.CONJUNCTION
        )

    def _read_prepositions(self) -> str:
        texts = []
        while isinstance(phrase := self._peek(), Preposition):
            self._position += 1
            texts.append(phrase.text)
            if phrase.noun:
                self._add((phrase.noun,), 1)
        return " ".join(texts)

    def _read_objects(self) -> _Nouns:
        phrase = self._peek()
        heads = self._read_nouns()
        if not heads and isinstance(phrase, NounPhrase) and phrase.refers_back:
            return _each(self._subjects[:1], 0.8)
        return _each(heads, 0.8) | _each(heads[:1])

    def _read_nouns(self) -> list[str]:
        """The heads of noun phrases joined by "and". A list whose commas are gone falls apart."""
        heads: list[str] = []
        while isinstance(phrase := self._peek(), NounPhrase):
            self._position += 1
            heads += self._describe(phrase)
            if self._kind() is not Kind.CONJUNCTION or not isinstance(self._peek(1), NounPhrase):
                break
            self._position += 1
            if self._clause_is_tensed and self._kind(1) in TENSED:
                break  # the next noun phrase is the subject of a new clause
        self._nearest = heads or self._nearest
        return heads

    def _describe(self, phrase: NounPhrase) -> list[str]:
        if phrase.quantity:
            self._add((phrase.quantity,), 1)
        if phrase.head is None:
            return []
        self._add((phrase.head,), _OBJECT_CHANCE)
        # The longer the phrase, the likelier the parser is to split it.
        whole = {1: 0.95, 2: 0.9}.get(len(phrase.attributes), 0.75)
        for attribute in phrase.attributes:
            self._qualify({phrase.head: whole}, attribute)
        if phrase.owner:
            self._relate(_each(self._describe(phrase.owner)), "have", {phrase.head: 1})
        if phrase.owned_by_subject:
            self._relate(_each(self._subjects[:1], 0.9), "have", {phrase.head: 1})
        return [phrase.head]

    def _qualify(self, nouns: _Nouns, attribute: str) -> None:
        for name, chance in nouns.items():
            self._add((name, attribute), chance)

    def _relate(self, subjects: _Nouns, relation: str, objects: _Nouns) -> None:
        for subject, chance in subjects.items():
            for name, other_chance in objects.items():
                self._add((subject, relation, name), chance * other_chance)

    def _add(self, fact: Fact, chance: float) -> None:
        if chance > self._facts.get(fact, 0):
            self._facts[fact] = chance


# These tell of a movement or a time, so they seldom describe a noun.
_ADVERBIAL = frozenset(
    {"down", "up", "into", "onto", "through", "across", "along", "during", "to", "by", "beside"}
    | {"out", "out of", "off", "past", "toward", "towards", "under", "against"}
)
_ADJECTIVAL = frozenset({"in", "near", "for"})


def attachment(preposition: str, link: str, has_verb: bool) -> tuple[float, float]:
    """Where official SPICE attaches a prepositional phrase that follows a noun.

    These are the chances of that noun, and of the clause's verb or, without a verb, the subject.
    `link` is what introduced that noun: a preposition, "subject", "object" or "list".
    """
    if link == "subject":
        return 0.9, 0
    if link == "list":
        return 0.8, 0
    if preposition in _ADVERBIAL:
        return 0.1, 0.6
    if not has_verb:
        if preposition in {"in front of", "on top of"}:
            return 0.4, 0.5
        if link in {"of", "with"} or preposition == "with":
            return 0.5, 0.45
        return 0.65, 0.25
    if link in {"object", "of"}:
        if preposition in _ADJECTIVAL:
            return 0.7, 0.2
        return (0.4, 0.45) if preposition in {"on", "at"} else (0.2, 0.6)
    return (0.85, 0.1) if preposition in _ADJECTIVAL else (0.75, 0.15)
