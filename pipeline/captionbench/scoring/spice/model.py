"""All that touches spaCy: loading the model, tagging, and its word lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from captionbench.core.errors import UserError
from captionbench.scoring.tools import SPACY_MODEL

_BATCH_SIZE = 256
_BRACKETS = frozenset({"-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"})

PartOfSpeech = Literal["noun", "verb", "adj"]


@dataclass(frozen=True)
class Token:
    text: str
    tag: str  # Penn Treebank
    verb_probability: float


class Lexicon:
    """The WordNet word lists and inflections that ship with the model."""

    def __init__(self, lookups: Any) -> None:
        index = lookups.get_table("lemma_index")
        self._lemmas = {part: frozenset(index[part]) for part in ("noun", "verb", "adj")}
        self._irregular = lookups.get_table("lemma_exc")
        self._endings = lookups.get_table("lemma_rules")

    def lists(self, word: str, part: PartOfSpeech) -> bool:
        return word in self._lemmas[part]

    def uninflect(self, word: str, part: PartOfSpeech) -> str | None:
        """The lemma of which the word is an inflected form, if there is one."""
        if irregular := self._irregular[part].get(word):
            return str(irregular[0])
        stems: list[str] = [
            word.removesuffix(ending) + replacement
            for ending, replacement in self._endings[part]
            if word.endswith(ending)
        ]
        lemmas = [stem for stem in stems if self.lists(stem, part)]
        # WordNet also lists "swinge" and "bunche", which would win over "swing" and "bunch".
        plain = [lemma for lemma in lemmas if lemma.endswith(("ng", "ch", "sh", "ss"))]
        return next(iter(plain + lemmas), None)


class EnglishModel:
    def __init__(self) -> None:
        try:
            import spacy

            self._nlp = spacy.load(SPACY_MODEL, exclude=["parser", "senter", "ner"])
        except (ImportError, OSError, ValueError) as error:
            raise UserError(
                f"spice_spacy cannot load the spaCy model {SPACY_MODEL}. Install it with "
                f"`python -m spacy download {SPACY_MODEL}`, or from conda-forge as "
                f"spacy-model-{SPACY_MODEL}. Cause: {error}"
            ) from error
        lemmatizer: Any = self._nlp.get_pipe("lemmatizer")
        self.lexicon = Lexicon(lemmatizer.lookups)

    def tag(self, captions: Sequence[str]) -> Iterator[list[Token]]:
        import numpy as np
        from spacy.tokens import Doc

        encoder: Any = self._nlp.get_pipe("tok2vec")
        tagger: Any = self._nlp.get_pipe("tagger")
        tags = tagger.labels
        is_verb = np.array([tag.startswith("VB") for tag in tags])
        for start in range(0, len(captions), _BATCH_SIZE):
            batch = [_split(caption) for caption in captions[start : start + _BATCH_SIZE]]
            docs = [Doc(self._nlp.vocab, words=_as_sentence(words)) for words in batch]
            all_logits = tagger.model.predict(list(encoder.pipe(docs, batch_size=_BATCH_SIZE)))
            for words, logits in zip(batch, all_logits, strict=True):
                odds = np.exp(logits - logits.max(axis=1, keepdims=True))
                best = odds.argmax(axis=1)
                verb = odds[:, is_verb].sum(axis=1) / odds.sum(axis=1)
                yield [Token(word, tags[best[i]], float(verb[i])) for i, word in enumerate(words)]


def _split(caption: str) -> list[str]:
    return [word for word in caption.split() if word not in _BRACKETS]


def _as_sentence(words: list[str]) -> list[str]:
    """Restore the capital and the full stop, which the tagger was trained with."""
    return [*(word.capitalize() for word in words[:1]), *words[1:], "."]
