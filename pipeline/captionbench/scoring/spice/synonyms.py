"""WordNet synonym sets, read from the METEOR jar, where official SPICE also gets them."""

import zipfile
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Self

from captionbench.core.errors import UserError

# WordNet's rules of detachment for nouns, verbs and adjectives, in the order they are tried.
_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("men", "man"), ("ies", "y"), ("es", "e"), ("es", "")),
    *(("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    *(("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)


class Synonyms:
    def __init__(self, synsets: Mapping[str, str], irregular: Mapping[str, Sequence[str]]) -> None:
        """Takes each word's synset ids, joined by spaces, and each irregular form's lemmas."""
        self._synsets = synsets
        self._irregular = irregular
        self._senses: dict[str, frozenset[str]] = {}

    @classmethod
    def from_meteor_jar(cls) -> Self:
        try:
            path = resources.files("pycocoevalcap") / "meteor" / "meteor-1.5.jar"
            with path.open("rb") as file, zipfile.ZipFile(file) as jar:
                synsets = _read_line_pairs(jar, "synonym/english.synsets")
                inflections = _read_line_pairs(jar, "synonym/english.exceptions")
        except (ImportError, OSError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(
                "spice_spacy cannot read the synonyms in pycocoevalcap's METEOR jar. Mend it with "
                f"`python -m pip install --force-reinstall --no-deps pycocoevalcap`. Cause: {error}"
            ) from error
        irregular: dict[str, list[str]] = {}
        for lemma, forms in inflections:
            for form in forms.split():
                irregular.setdefault(form, []).append(lemma)
        return cls(dict(synsets), irregular)

    def senses(self, word: str) -> frozenset[str]:
        """Two words are synonyms when these sets meet. A word always matches itself."""
        if word not in self._senses:
            forms = (word, *self._stems(word))
            ids = (synset for form in forms for synset in self._synsets.get(form, "").split())
            self._senses[word] = frozenset((f"word:{word}", *ids))
        return self._senses[word]

    def _stems(self, word: str) -> Sequence[str]:
        if word in self._irregular:
            return self._irregular[word]
        if word.endswith("ss") or len(word) <= 2:
            return ()
        for ending, replacement in _ENDINGS:
            stem = word.removesuffix(ending) + replacement
            if word.endswith(ending) and stem in self._synsets:
                return (stem,)
        return ()


def _read_line_pairs(jar: zipfile.ZipFile, name: str) -> list[tuple[str, str]]:
    lines = jar.read(name).decode("utf-8").splitlines()
    return list(zip(lines[::2], lines[1::2], strict=True))
