"""Groups words into noun phrases and compound prepositions. Other words pass through."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from captionbench.scoring.spice.words import DETERMINERS, NOMINALS, Kind, Word

# "on top of" is one relation. Official SPICE also keeps its noun as an object.
_COMPOUND_PREPOSITIONS = frozenset({("on", "top", "of"), ("in", "front", "of")})
_QUANTITIES = frozenset({"bunch", "couple", "lot", "pair", "variety"})
_OBJECT_PRONOUNS = frozenset({"it", "them", "him", "her", "itself", "himself", "herself"})
_RECIPROCALS = frozenset({("each", "other"), ("one", "another")})


@dataclass
class NounPhrase:
    head: str | None  # None for a pronoun or a bare adjective
    attributes: list[str] = field(default_factory=list)
    owner: "NounPhrase | None" = None
    owned_by_subject: bool = False  # his, her, its, their
    plural: bool = False
    counted: bool = False  # "two dogs"
    joined: bool = False  # "black and white dog"
    refers_back: bool = False  # it, them, him
    quantity: str | None = None  # an object tied to nothing: the "bunch" of "a bunch of birds"


@dataclass
class Preposition:
    text: str
    noun: str | None = None


Phrase = NounPhrase | Preposition | Word


def group_phrases(words: Sequence[Word]) -> list[Phrase]:
    words = _without_adverbials(words)
    phrases: list[Phrase] = []
    start = 0
    while start < len(words):
        phrase, start = _read_phrase(words, start)
        phrases.append(phrase)
    return phrases


def _without_adverbials(words: Sequence[Word]) -> list[Word]:
    """Drop adverbs, "side by side" and "next to each other", which name nothing in the scene."""
    kept: list[Word] = []
    for word in words:
        if word.kind not in {Kind.ADVERB, Kind.OTHER}:
            kept.append(word)
        last = tuple(other.text for other in kept[-3:])
        if last == ("side", "by", "side"):
            del kept[-3:]
        elif last[-2:] in _RECIPROCALS:
            del kept[-2:]
            while kept and kept[-1].kind is Kind.PREPOSITION:
                kept.pop()
    return kept


def _read_phrase(words: Sequence[Word], start: int) -> tuple[Phrase, int]:
    """The phrase that begins at `start`, and where the next begins."""
    word = words[start]
    ahead = tuple(other.text for other in words[start : start + 3])
    if ahead in _COMPOUND_PREPOSITIONS:
        return Preposition(" ".join(ahead), noun=ahead[1]), start + 3
    if ahead == ("a", "close", "up"):  # official SPICE finds a "close", unrelated to what follows
        return NounPhrase(None, quantity="close"), start + 3
    if ahead[:2] == ("close", "up"):  # official SPICE reads this as a verb without a subject
        return NounPhrase(None), start + 2
    if word.kind is Kind.PREPOSITION:
        return Preposition(word.text), start + 1
    if word.kind is Kind.PRONOUN:
        return NounPhrase(None, refers_back=word.text in _OBJECT_PRONOUNS), start + 1
    if word.kind not in NOMINALS | DETERMINERS:
        return word, start + 1
    if counted := _read_quantity(words, start):
        return counted
    phrase, end = _read_noun_phrase(words, start)
    while end < len(words) and words[end].kind is Kind.GENITIVE:
        if end + 1 == len(words) or words[end + 1].kind not in NOMINALS:
            return phrase, end + 1
        owner = phrase
        phrase, end = _read_noun_phrase(words, end + 1)
        phrase.owner = owner
    return phrase, end


def _read_quantity(words: Sequence[Word], start: int) -> tuple[NounPhrase, int] | None:
    """In official SPICE "a bunch of birds" are birds with the attribute "a", and a bunch."""
    ahead = [word.text for word in words[start : start + 3]]
    if ahead[:2] == ["lots", "of"]:
        phrase, end = _read_noun_phrase(words, start + 2)
        return replace(phrase, quantity="lot"), end
    if ahead[::2] == ["a", "of"] and ahead[1] in _QUANTITIES:
        phrase, end = _read_noun_phrase(words, start + 3)
        if words[end - 1].plural:
            return replace(phrase, quantity=ahead[1], attributes=[*phrase.attributes, "a"]), end
    return None


def _read_noun_phrase(words: Sequence[Word], start: int) -> tuple[NounPhrase, int]:
    end = start
    while end < len(words) and words[end].kind in DETERMINERS:
        end += 1
    determiners = words[start:end]
    content: list[Word] = []
    while end < len(words) and _continues(content, words[end : end + 3]):
        if words[end].kind is not Kind.CONJUNCTION:
            content.append(words[end])
        end += 1
    needs_head = bool(determiners) or (start > 0 and words[start - 1].kind is Kind.PREPOSITION)
    nouns = [word for word in content if word.kind is Kind.NOUN]
    head = nouns[-1] if nouns else content[-1] if content and needs_head else None
    return NounPhrase(
        head=head.lemma if head else None,
        attributes=[word.lemma for word in content if word is not head],
        plural=head is not None and head.plural,
        counted=any(word.kind is Kind.NUMBER for word in content),
        joined=any(word.kind is Kind.CONJUNCTION for word in words[start:end]),
        owned_by_subject=any(word.kind is Kind.POSSESSIVE_PRONOUN for word in determiners),
    ), end


def _continues(content: Sequence[Word], ahead: Sequence[Word]) -> bool:
    """Whether the first word ahead belongs to the noun phrase read so far."""
    word = ahead[0]
    if not content:
        return word.kind in NOMINALS
    last = content[-1]
    if word.kind is Kind.CONJUNCTION:  # "a black and white dog"
        return last.kind is Kind.ADJECTIVE and len(ahead) > 1 and ahead[1].kind in NOMINALS
    if last.kind is Kind.NOUN and word.kind is Kind.NUMBER:
        return False
    return word.kind in NOMINALS
