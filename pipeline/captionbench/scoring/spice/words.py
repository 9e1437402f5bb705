"""Word classes and lemmas.

The tagger learnt from edited prose. In captions it takes verbs for nouns ("a dog runs") and nouns
for verbs ("a toilet and sink"), so its tags are corrected by agreement and position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from captionbench.scoring.spice.model import Lexicon, Token


class Kind(Enum):
    DETERMINER = auto()
    POSSESSIVE_PRONOUN = auto()
    GENITIVE = auto()  # 's
    NUMBER = auto()
    ADJECTIVE = auto()
    NOUN = auto()
    PRONOUN = auto()
    BE = auto()
    FINITE_VERB = auto()
    PRESENT_PARTICIPLE = auto()
    PAST_PARTICIPLE = auto()
    INFINITIVE = auto()
    PREPOSITION = auto()
    CONJUNCTION = auto()
    SUBORDINATOR = auto()
    RELATIVE = auto()
    ADVERB = auto()
    OTHER = auto()


PARTICIPLES = frozenset({Kind.PRESENT_PARTICIPLE, Kind.PAST_PARTICIPLE})
VERBS = PARTICIPLES | {Kind.FINITE_VERB, Kind.INFINITIVE}
TENSED = frozenset({Kind.FINITE_VERB, Kind.BE})
NOMINALS = frozenset({Kind.NUMBER, Kind.ADJECTIVE, Kind.NOUN})
DETERMINERS = frozenset({Kind.DETERMINER, Kind.POSSESSIVE_PRONOUN})

_PHRASE_OPENERS = DETERMINERS | {Kind.GENITIVE, Kind.ADJECTIVE, Kind.NUMBER}
_KIND_OF_TAG = {
    tag: kind
    for kind, tags in {
        Kind.DETERMINER: "DT PDT",
        Kind.POSSESSIVE_PRONOUN: "PRP$ WP$",
        Kind.GENITIVE: "POS",
        Kind.NUMBER: "CD",
        Kind.ADJECTIVE: "JJ JJR JJS AFX",
        Kind.NOUN: "NN NNS NNP NNPS FW UH XX ADD",
        Kind.PRONOUN: "PRP EX",
        Kind.FINITE_VERB: "VB VBP VBZ",
        Kind.PRESENT_PARTICIPLE: "VBG",
        # Captions are in the present tense, so a past form is a participle.
        Kind.PAST_PARTICIPLE: "VBN VBD",
        Kind.PREPOSITION: "IN RP TO",
        Kind.CONJUNCTION: "CC",
        Kind.RELATIVE: "WDT WP",
        Kind.SUBORDINATOR: "WRB",
        Kind.ADVERB: "RB RBR RBS MD",
    }.items()
    for tag in tags.split()
}
_KIND_OF_FUNCTION_WORD = {
    word: kind
    for kind, words in {
        Kind.BE: "is are was were be been being 're",
        Kind.DETERMINER: "a an the",
        Kind.SUBORDINATOR: "while whilst as because although",
        Kind.PREPOSITION: "down up out off over around along across through past near inside "
        "outside underneath beneath beside alongside atop behind towards toward",
        Kind.CONJUNCTION: "and or &",
    }.items()
    for word in words.split()
}
_SINGULAR_DETERMINERS = frozenset({"a", "an", "one", "another", "this", "each", "every"})
_UNMARKED_PLURALS = frozenset({"people", "sheep", "cattle", "deer", "police"})
# After these, "a" does not promise a singular: "a few dogs".
_QUANTIFIERS = frozenset({"few", "couple", "dozen", "many", "several"})
# How likely the tagger must find a verb, where the grammar allows either a verb or a noun.
_PLAUSIBLE = 0.02


@dataclass
class Word:
    text: str
    kind: Kind
    lemma: str = ""
    plural: bool = False
    doubt: float = 0  # the chance that official SPICE takes this verb for a noun, or the reverse


def classify_words(tokens: Sequence[Token], lexicon: Lexicon) -> list[Word]:
    sentence = _Sentence(tokens, lexicon)
    for correct in (
        sentence.mend_by_neighbours,
        sentence.mend_false_verb,
        sentence.mend_false_noun,
    ):
        for position, word in enumerate(sentence.words):
            word.kind = correct(position) or word.kind
    for word, token in zip(sentence.words, tokens, strict=True):
        word.lemma = _lemma(word, lexicon)
        word.doubt = _doubt(word, token, lexicon)
    return sentence.words


def _doubt(word: Word, token: Token, lexicon: Lexicon) -> float:
    """Where this tagger hesitates between a noun and a verb, Stanford's parser errs more often."""
    if not (lexicon.lists(word.lemma, "noun") and lexicon.lists(word.lemma, "verb")):
        return 0
    if word.kind is Kind.FINITE_VERB and word.lemma not in {"have", "sit", "stand", "hold"}:
        return 0.1 if token.verb_probability > 0.9 else 0.3
    if word.kind is Kind.NOUN:
        return 0.3 if token.verb_probability > _PLAUSIBLE else 0.05
    return 0


def _lemma(word: Word, lexicon: Lexicon) -> str:
    if word.kind is Kind.NOUN and word.plural:
        listed = lexicon.lists(word.text, "noun")
        regular = word.text if listed else word.text.removesuffix("s")
        return lexicon.uninflect(word.text, "noun") or regular
    is_base_form = word.kind not in PARTICIPLES and lexicon.lists(word.text, "verb")
    if word.kind in VERBS and not is_base_form:
        return lexicon.uninflect(word.text, "verb") or word.text
    return word.text


def _is_plural(token: Token, lexicon: Lexicon) -> bool:
    if token.text in _UNMARKED_PLURALS:
        return True
    if token.text.endswith("ss") or lexicon.uninflect(token.text, "noun") is None:
        return token.tag == "NNS" and token.text.endswith("s")
    return token.tag in {"NNS", "NNPS", "VBZ"} or not lexicon.lists(token.text, "noun")


class _Sentence:
    """Each `mend_` method returns the class that a word should have, or None to leave it."""

    def __init__(self, tokens: Sequence[Token], lexicon: Lexicon) -> None:
        self._tokens = tokens
        self._lexicon = lexicon
        self.words = [
            Word(
                token.text,
                _KIND_OF_FUNCTION_WORD.get(token.text) or _KIND_OF_TAG.get(token.tag, Kind.OTHER),
                plural=_is_plural(token, lexicon),
            )
            for token in tokens
        ]

    def _at(self, position: int) -> Word:
        return self.words[position] if 0 <= position < len(self.words) else Word("", Kind.OTHER)

    def _around(self, position: int) -> tuple[Word, Word, Word]:
        return self._at(position - 1), self._at(position), self._at(position + 1)

    def mend_by_neighbours(self, position: int) -> Kind | None:
        before, word, after = self._around(position)
        if word.text == "that" and before.kind is Kind.NOUN:
            return Kind.RELATIVE
        if word.text == "'s":
            owns = before.kind is Kind.NOUN and after.kind is not Kind.PRESENT_PARTICIPLE
            return Kind.GENITIVE if owns else Kind.BE
        if word.text == "can" and before.kind in NOMINALS and after.kind not in TENSED:
            return Kind.NOUN
        if word.text == "etc." or not any(map(str.isalnum, word.text)):
            return None if word.kind in {Kind.CONJUNCTION, Kind.GENITIVE} else Kind.OTHER
        if word.text in {"next", "close"} and after.text == "to":
            return Kind.PREPOSITION
        if word.text in {"top", "front"} and after.text == "of":
            return Kind.NOUN
        if word.kind is Kind.PREPOSITION and before.text in {"a", "an", "the"}:
            return Kind.ADJECTIVE if after.kind in NOMINALS else Kind.NOUN
        ends_compound = before.kind is Kind.NOUN and self._lexicon.lists(word.text, "noun")
        if word.kind is Kind.ADJECTIVE and ends_compound:
            return None if self._lexicon.lists(word.text, "adj") else Kind.NOUN
        if word.kind is Kind.FINITE_VERB and before.text == "to":
            after_place = self._at(position - 2).text in {"next", "close"}
            return Kind.NOUN if after_place else Kind.INFINITIVE
        return None

    def mend_false_verb(self, position: int) -> Kind | None:
        before, word, after = self._around(position)
        if word.kind not in VERBS or word.kind is Kind.INFINITIVE:
            return None
        opens_phrase = before.kind in _PHRASE_OPENERS and not self._stands_alone(position - 1)
        if word.kind is Kind.FINITE_VERB:
            can_be_noun = word.plural or self._lexicon.lists(word.text, "noun")
            if word.text in {"has", "have"} or not can_be_noun:
                return None
            if opens_phrase or position == 0 or self._governs_noun(position - 1):
                return Kind.NOUN
            return Kind.NOUN if self._lacks_subject(position) else None
        if after.kind in NOMINALS and after.kind is not Kind.NUMBER:
            # After a noun it stays a verb: in "snow covered slope", snow covers the slope.
            is_compound = word.kind is Kind.PAST_PARTICIPLE and before.kind not in {
                Kind.BE,
                Kind.NOUN,
            }
            if opens_phrase or is_compound or position == 0 or self._governs_noun(position - 1):
                return Kind.ADJECTIVE
        if opens_phrase:
            return Kind.NOUN if word.kind is Kind.PRESENT_PARTICIPLE else Kind.ADJECTIVE
        return None

    def _governs_noun(self, position: int) -> bool:
        """A preposition that needs an object, unlike the particle in "sits down eating"."""
        word = self._at(position)
        return word.kind is Kind.PREPOSITION and word.text in {"of", "with", "in", "on", "at"}

    def _stands_alone(self, position: int) -> bool:
        """An adjective or number that ends its phrase: "a man in red runs", "one sits"."""
        if self._at(position).text in {"one", "other", "another"}:
            return True
        start = position
        while self._at(start).kind in {Kind.ADJECTIVE, Kind.CONJUNCTION}:
            start -= 1
        return self._at(start).text in {"in", "wearing"} and start < position

    def _lacks_subject(self, position: int) -> bool:
        """A bare verb form needs a plural subject, which "a room with a bath and sink" lacks."""
        word = self._at(position)
        if self._at(position + 1).kind in DETERMINERS:
            return False
        earlier = self.words[:position]
        if self._at(position - 1).kind is Kind.CONJUNCTION:
            return not any(other.kind is Kind.FINITE_VERB for other in earlier)
        if word.plural or self._at(position - 1).kind is not Kind.NOUN:
            return False
        return not self._follows_several(position)

    def mend_false_noun(self, position: int) -> Kind | None:
        word = self._at(position)
        if word.kind not in {Kind.NOUN, Kind.ADJECTIVE}:
            return None
        if word.text.endswith("ing") and self._lexicon.uninflect(word.text, "verb"):
            return Kind.PRESENT_PARTICIPLE if self._is_participle(position) else None
        if self._at(position + 1).text == "of" or self._at(position + 1).kind is Kind.BE:
            return None
        if self._is_second_verb(position):
            return Kind.FINITE_VERB
        if not self._ends_phrase(position - 1):
            return None
        agrees = self._is_singular_verb if word.text.endswith("s") else self._is_plural_verb
        return Kind.FINITE_VERB if agrees(position) else None

    def _ends_phrase(self, position: int) -> bool:
        return self._at(position).kind is Kind.NOUN or self._stands_alone(position)

    def _may_be_verb(self, position: int) -> bool:
        """By the tagger's second thoughts, or because an object follows."""
        takes_object = self._at(position + 1).kind in DETERMINERS
        return takes_object or self._tokens[position].verb_probability > _PLAUSIBLE

    def _is_participle(self, position: int) -> bool:
        before, _, after = self._around(position)
        if before.kind in {Kind.BE, Kind.SUBORDINATOR}:
            return True
        if not self._ends_phrase(position - 1):
            return False
        if before.plural:
            return True
        # "a giraffe drinking water" has no other verb; "a bus parked in a city parking lot" has.
        in_compound = after.kind is Kind.NOUN and any(
            word.kind in VERBS | {Kind.BE, Kind.PREPOSITION} for word in self.words[:position]
        )
        return self._may_be_verb(position) and not in_compound

    def _is_second_verb(self, position: int) -> bool:
        """As in "two dogs chase and wrestle" and "a child holds her arm up and laughs"."""
        before, word, after = self._around(position)
        if before.kind is not Kind.CONJUNCTION or word.kind is not Kind.NOUN:
            return False
        lemma = self._lexicon.uninflect(word.text, "verb") or word.text
        parallel = any(
            other.kind is Kind.FINITE_VERB and other.text.endswith("s") == word.text.endswith("s")
            for other in self.words[:position]
        )
        joins_nouns = self._at(position - 2).kind in NOMINALS and after.kind not in DETERMINERS
        return parallel and self._lexicon.lists(lemma, "verb") and not joins_nouns

    def _is_singular_verb(self, position: int) -> bool:
        """As in "a dog runs", where a noun "runs" would not agree with "a"."""
        _, word, after = self._around(position)
        known = self._lexicon.uninflect(word.text, "verb") is not None
        opener = self._opener(position)
        if opener.text in _SINGULAR_DETERMINERS and word.plural:
            if known and after.kind is not Kind.NOUN:
                return True
            unlisted = self._lexicon.uninflect(word.text, "noun") is None
            return (known or unlisted) and self._clause_lacks_verb(position)
        if opener.kind is Kind.NUMBER and opener is self.words[0]:
            return False
        return known and self._may_be_verb(position) and self._clause_lacks_verb(position)

    def _is_plural_verb(self, position: int) -> bool:
        """As in "two dogs play" and "a man and a woman walk by"."""
        before, word, after = self._around(position)
        if word.kind is not Kind.NOUN or not self._lexicon.lists(word.text, "verb"):
            return False
        several = self._follows_several(position) and after.text != ""
        likely = before.plural or (several and self._may_be_verb(position))
        return likely and self._clause_lacks_verb(position)

    def _follows_several(self, position: int) -> bool:
        return any(word.plural or word.kind is Kind.CONJUNCTION for word in self.words[:position])

    def _opener(self, position: int) -> Word:
        """The word that fixes the number of the noun phrase which this word would end."""
        start = position - 1
        while True:
            before, word, _ = self._around(start)
            joins_adjectives = word.kind is Kind.CONJUNCTION and before.kind is Kind.ADJECTIVE
            describes = word.kind in {Kind.ADJECTIVE, Kind.NOUN} or joins_adjectives
            if word.text in _QUANTIFIERS or not describes:
                return word
            start -= 1

    def _clause_lacks_verb(self, position: int) -> bool:
        for step in (-1, 1):
            other = position + step
            while 0 <= other < len(self.words):
                kind = self.words[other].kind
                if kind in {Kind.SUBORDINATOR, Kind.RELATIVE}:
                    break
                if step > 0 and kind is Kind.CONJUNCTION:
                    break
                if kind in {Kind.FINITE_VERB, Kind.BE}:
                    return False
                other += step
        return True
