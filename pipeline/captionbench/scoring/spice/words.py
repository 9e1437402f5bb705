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
NOMINALS = frozenset({Kind.NUMBER, Kind.ADJECTIVE, Kind.NOUN})
DETERMINERS = frozenset({Kind.DETERMINER, Kind.POSSESSIVE_PRONOUN})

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


def classify_words(tokens: Sequence[Token], lexicon: Lexicon) -> list[Word]:
    sentence = _Sentence(tokens, lexicon)
    for correct in (
        sentence.mend_function_word,
        sentence.mend_false_verb,
        sentence.mend_false_noun,
    ):
        for position, word in enumerate(sentence.words):
            word.kind = correct(position) or word.kind
    for word in sentence.words:
        word.lemma = _lemma(word, lexicon)
    return sentence.words


def _lemma(word: Word, lexicon: Lexicon) -> str:
    if word.kind is Kind.NOUN and word.plural:
        return lexicon.uninflect(word.text, "noun") or word.text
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

    def mend_function_word(self, position: int) -> Kind | None:
        before, word, after = self._around(position)
        if word.text == "that" and before.kind is Kind.NOUN:
            return Kind.RELATIVE
        if word.text == "'s" and word.kind is not Kind.GENITIVE:
            return Kind.BE if before.kind is not Kind.NOUN else Kind.GENITIVE
        if word.text in {"next", "close"} and after.text == "to":
            return Kind.PREPOSITION
        if word.text in {"top", "front"} and after.text == "of":
            return Kind.NOUN
        if word.kind is Kind.PREPOSITION and before.text in {"a", "an", "the"}:
            return Kind.ADJECTIVE if after.kind in NOMINALS else Kind.NOUN
        if word.kind is Kind.FINITE_VERB and before.text == "to":
            after_place = self._at(position - 2).text in {"next", "close"}
            return Kind.NOUN if after_place else Kind.INFINITIVE
        return None

    def mend_false_verb(self, position: int) -> Kind | None:
        before, word, after = self._around(position)
        if word.kind not in VERBS or word.kind is Kind.INFINITIVE:
            return None
        opens_phrase = before.kind in DETERMINERS | {Kind.GENITIVE} or (
            before.kind in {Kind.ADJECTIVE, Kind.NUMBER} and not self._stands_alone(position - 1)
        )
        if word.kind is Kind.FINITE_VERB:
            can_be_noun = word.plural or self._lexicon.lists(word.text, "noun")
            if word.text in {"has", "have"} or not can_be_noun:
                return None
            if opens_phrase or position == 0 or self._governs_noun(position - 1):
                return Kind.NOUN
            return Kind.NOUN if self._lacks_subject(position) else None
        if after.kind in NOMINALS and after.kind is not Kind.NUMBER:
            is_compound = word.kind is Kind.PAST_PARTICIPLE and before.kind is not Kind.BE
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
        if self._at(position).text in {"one", "other"}:
            return True
        start = position
        while self._at(start).kind in {Kind.ADJECTIVE, Kind.CONJUNCTION}:
            start -= 1
        return self._at(start).text == "in" and start < position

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
        return not any(other.plural or other.kind is Kind.CONJUNCTION for other in earlier)

    def mend_false_noun(self, position: int) -> Kind | None:
        before, word, after = self._around(position)
        if word.kind not in {Kind.NOUN, Kind.ADJECTIVE}:
            return None
        plausible = self._tokens[position].verb_probability > _PLAUSIBLE
        inflected = self._lexicon.uninflect(word.text, "verb") is not None
        follows_head = before.kind is Kind.NOUN or self._stands_alone(position - 1)
        if word.text.endswith("ing") and inflected:
            if before.kind in {Kind.BE, Kind.SUBORDINATOR}:
                return Kind.PRESENT_PARTICIPLE
            acts = before.plural or after.kind in DETERMINERS
            if follows_head and (acts or (plausible and after.kind is not Kind.NOUN)):
                return Kind.PRESENT_PARTICIPLE
            return None
        if not follows_head or after.text == "of" or after.kind is Kind.BE:
            return None
        if word.text.endswith("s") and inflected:
            if before.plural and not self._clause_lacks_verb(position):
                return None
            if self._opens_singular(position) and after.kind is not Kind.NOUN:
                return Kind.FINITE_VERB
            likely = plausible or after.kind in DETERMINERS or self._opens_singular(position)
        elif self._lexicon.lists(word.text, "verb") and word.kind is Kind.NOUN:
            joined = any(other.kind is Kind.CONJUNCTION for other in self.words[:position])
            several = joined or any(other.plural for other in self.words[:position])
            likely = before.plural or (several and plausible and after.text != "")
        else:
            return None
        return Kind.FINITE_VERB if likely and self._clause_lacks_verb(position) else None

    def _opens_singular(self, position: int) -> bool:
        """Whether the noun phrase that this word would end cannot have a plural head."""
        start = position - 1
        while self._at(start).text not in _SINGULAR_DETERMINERS:
            word = self._at(start)
            joins_adjectives = (
                word.kind is Kind.CONJUNCTION and self._at(start - 1).kind is Kind.ADJECTIVE
            )
            if word.text in _QUANTIFIERS or not (word.kind in NOMINALS or joins_adjectives):
                return False
            start -= 1
        return True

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
