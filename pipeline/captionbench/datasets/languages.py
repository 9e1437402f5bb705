"""Whether some captions are English, and which tokenizer suits them."""

import random
import re
from collections.abc import Sequence
from statistics import fmean

from captionbench.core.settings import Tokenizer
from captionbench.datasets.words import UNSPACED

CAPTIONS_TO_JUDGE_BY = 2000
LEAST_FOREIGN_SHARE = 0.05  # Fewer captions than this are strays, and leave the others English.
# By how much another language must lead English, in log-likelihood. Terse English with borrowed
# words ("chili con carne") comes close to these, and a short foreign sentence is beyond them.
_LEAD_IN_A_PHRASE, _LEAD_IN_ALL = 25, 45
# Latin is the language of English's medical terms and species. Then Nigerian Pidgin, and "none".
_TAKEN_FOR_ENGLISH = ("en", "la", "pcm", "zxx")
_NOT_LATIN = re.compile(r"[^\W\d_a-z\u00aa-\u024f\u1e00-\u1eff]")


def detect_tokenizer(captions: Sequence[str]) -> Tokenizer:
    sample = _sample(captions)
    runs = [re.findall(f"{UNSPACED.pattern}+", caption) for caption in sample]
    if sample and fmean(map(bool, runs)) >= 0.3:
        # Where someone has put spaces between the words, they are the better unit.
        spaced = fmean(len(text.split()) > 2 for text in sample) > 0.5
        short = fmean(len(run) for found in runs for run in found) < 4
        return "words" if spaced and short else "characters"
    return "words" if foreign_share(captions) else "ptb"


def foreign_share(captions: Sequence[str]) -> float:
    """The share that is clearly in other languages. It is 0 for captions that count as English."""
    sample = _sample(captions)
    phrases = {caption: _phrases(caption) for caption in sample}
    distinct = sorted({phrase for own in phrases.values() for phrase in own})
    # Title Case without one small word is a name, as of a product, and so in no language.
    clear = {p for p in distinct if not _is_a_name(p) and _lead(p) > _LEAD_IN_A_PHRASE}
    foreign = [not is_in_latin_letters(c) or not clear.isdisjoint(phrases[c]) for c in sample]
    if foreign and fmean(foreign) >= LEAST_FOREIGN_SHARE:
        return fmean(foreign)
    # Captions too short to tell one by one may still tell together.
    return float(_lead(" ".join(distinct)) > _LEAD_IN_ALL)


def describe_language(foreign: float) -> str:
    """Of captions with this `foreign_share`."""
    if not foreign:
        return "English"
    part = "" if foreign == 1 else f" (at least {int(100 * foreign)}% of them)"
    return f"another language than English{part}"


def is_in_latin_letters(caption: str) -> bool:
    return len(_NOT_LATIN.findall(caption.lower())) <= len(caption) / 5


def _phrases(caption: str) -> list[str]:
    """Judged apart, so that a list of tags does not add up. Names within a sentence are dropped."""
    phrases = []
    for part in re.split(r"[,.;:|]", caption):
        if words := [word for word in part.split() if any(map(str.isalpha, word))]:
            small = [word for word in words[1:] if word == word.lower()]
            phrases.append(" ".join(words[:1] + small if small else words))
    return phrases


def _is_a_name(phrase: str) -> bool:
    return not phrase.isupper() and all(word != word.lower() for word in phrase.split())


def _lead(text: str) -> float:
    """Of the likeliest language over English."""
    import py3langid

    language, score = py3langid.classify(text.lower())
    return 0 if language in _TAKEN_FOR_ENGLISH else score - dict(py3langid.rank(text.lower()))["en"]


def _sample(captions: Sequence[str]) -> Sequence[str]:
    """At random, since languages may take turns in a file."""
    return random.Random(0).sample(captions, min(len(captions), CAPTIONS_TO_JUDGE_BY))
