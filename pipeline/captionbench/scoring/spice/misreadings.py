"""The words that official SPICE's parser is apt to put in the wrong class.

It was trained on sentences, and most captions lack a main verb. So it looks for a verb in the first
word, and takes participles for nouns or adjectives.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod

from captionbench.scoring.spice.words import DETERMINERS, NOMINALS, TENSED, VERBS, Kind, Word

# Ways to read one word or the whole caption, each with its chance.
Readings = list[tuple[float, list[Word]]]

# The -ing words that are often taken for nouns, without an object and with one.
_USUAL_NOUNS = frozenset({"standing", "grazing"})
_OCCASIONAL_NOUNS = frozenset(
    {"walking", "sleeping", "swimming", "skiing", "surfing", "cooking", "fighting", "playing"}
)
_NOUNS_BEFORE_OBJECT = frozenset({"holding", "eating", "playing", "swinging", "riding"})
# Keeps the number of readings small, however long the caption.
_MAX_DOUBTFUL_WORDS = 3
# Ends a noun phrase, and leaves what follows unrelated to it.
_BREAK = Word("", Kind.SUBORDINATOR)


def readings(words: Sequence[Word]) -> Readings:
    """The caption as official SPICE may read it. The chances add up to 1."""
    choices: list[Readings] = []
    doubtful = 0
    for position, word in enumerate(words):
        wrong = _misread(words, position) if doubtful < _MAX_DOUBTFUL_WORDS else []
        wrong = [(chance, part) for chance, part in wrong if chance]
        doubtful += bool(wrong)
        choices.append([*wrong, (1 - sum(chance for chance, _ in wrong), [word])])
    return [
        (prod(chance for chance, _ in choice), [word for _, part in choice for word in part])
        for choice in product(*choices)
    ]


def _misread(words: Sequence[Word], position: int) -> Readings:
    if position == 0:
        return _misread_first_word(words)
    before, word, after = words[position - 1], words[position], words[position + 1 :]
    ahead = [other.text for other in after[:2]]
    noun = replace(word, kind=Kind.NOUN)
    if word.text in {"inside", "outside"} and ahead[:1] == ["of"]:
        return [] if before.kind in DETERMINERS else [(0.6, [_BREAK, noun])]
    if word.text == "living" and ahead == ["room", "with"] and _is_subject(words[:position]):
        return [(0.8, [noun, _BREAK])]
    if before.kind is not Kind.NOUN:
        return []
    if word.text == "can":  # "a trash can" has a modal verb
        return [(0.7, [replace(word, kind=Kind.ADVERB)])]
    if word.kind is Kind.PRESENT_PARTICIPLE:
        return _misread_participle(words, position)
    if not word.doubt or (position == 1 and _misread_first_word(words)):
        return []
    if word.kind is Kind.FINITE_VERB:  # "a child rides" are rides
        return [(word.doubt, [_BREAK, noun] if before.plural else [noun])]
    if _has_main_verb(words) or (after and after[0].kind is Kind.NOUN):
        return []
    return [(word.doubt, [replace(word, kind=Kind.FINITE_VERB)])]  # "a clock tower" towers


def _misread_participle(words: Sequence[Word], position: int) -> Readings:
    before, word, after = words[position - 1], words[position], words[position + 1 :]
    if after and after[0].kind is Kind.NOUN:  # "boys playing soccer": a playing soccer
        adjective = replace(word, kind=Kind.ADJECTIVE)
        if before.plural and _is_subject(words[:position]):
            return [(0.5, [_BREAK, adjective])]
        return [(0.2, [adjective]), (0.1, [_BREAK, adjective])]
    noun = replace(word, kind=Kind.NOUN, lemma=word.text)
    if after and after[0].kind in DETERMINERS:
        return [(_compound_before_object(words, position), [noun])]
    compound, apart = _noun_without_object(words, position)
    return [(compound, [noun]), (apart, [_BREAK, noun])]


def _misread_first_word(words: Sequence[Word]) -> Readings:
    """Without an article, "stop sign" is an order and "living room" an activity."""
    if words[0].text in {"stop", "living"} and words[1:] and words[1].kind is Kind.NOUN:
        return [(0.9, [replace(words[0], kind=Kind.INFINITIVE)])]
    if [word.kind for word in words[:3]] == [Kind.ADJECTIVE, Kind.CONJUNCTION, Kind.ADJECTIVE]:
        # "black and white cat sitting on a bed" loses "black".
        loses = any(word.kind in VERBS for word in words) and not _has_main_verb(words)
        return [(0.7, [replace(words[0], kind=Kind.OTHER)])] if loses else []
    return []


def _has_main_verb(words: Sequence[Word]) -> bool:
    return any(word.kind in TENSED for word in words)


def _is_subject(before: Sequence[Word]) -> bool:
    return all(word.kind in NOMINALS | DETERMINERS | {Kind.CONJUNCTION} for word in before)


def _compound_before_object(words: Sequence[Word], position: int) -> float:
    """The chance that "man holding a kite" names a "man holding"."""
    text = words[position].text
    if text not in _NOUNS_BEFORE_OBJECT or words[position - 1].plural:
        return 0
    if not _is_subject(words[:position]) or _has_main_verb(words):
        return 0.1
    after = words[position + 1 :]
    if any(word.kind in VERBS for word in after):
        return 0.1
    preposition = next((word.text for word in after if word.kind is Kind.PREPOSITION), None)
    # It happens when the next phrase describes the object, which leaves the verb little to do.
    if preposition in {"in", "at", "of", "near"}:
        return 0.9
    if text == "riding" or preposition in {"down", "during"}:
        return 0.1
    return 0.6 if preposition else 0.3


def _noun_without_object(words: Sequence[Word], position: int) -> tuple[float, float]:
    """The chances that "giraffe standing" is one compound, and that it is two objects."""
    word, before = words[position], words[position - 1]
    if _has_main_verb(words):
        return 0, 0
    is_subject = _is_subject(words[:position])
    plural = before.plural and before.text != "sheep"
    if word.text in _OCCASIONAL_NOUNS:
        if plural:
            return 0, 0.4 if is_subject else 0.1
        return (0.2, 0.3) if is_subject else (0.3, 0)
    if word.text not in _USUAL_NOUNS:
        return 0, 0
    if plural:
        return (0.1, 0.7) if is_subject or word.text == "grazing" else (0.05, 0.05)
    if not is_subject:
        return 0.9, 0
    if any(other.kind is Kind.CONJUNCTION for other in words[:position]):
        return 0.1, 0.5
    if words[0].kind not in DETERMINERS:
        return 0.95, 0
    after = words[position + 1 :]
    next_to = bool(after) and after[0].text == "next"
    return (0.8, 0.1) if next_to or any(other.kind in VERBS for other in after) else (0.3, 0.6)
