"""Which tokenizer suits some captions, judged by their script and their commonest words."""

import re
from collections.abc import Sequence
from statistics import fmean

from captionbench.core.settings import Tokenizer
from captionbench.datasets.words import UNSPACED, split_words

CAPTIONS_TO_JUDGE_BY = 2000
_NOT_LATIN = re.compile(r"[^\W\d_a-z\u00aa-\u024f\u1e00-\u1eff]")
_ENGLISH = re.compile("a|an|the|of|on|with|and|is|are|at|to|two|his|her|there")
# German, Dutch, French, Spanish, Portuguese, Italian, Indonesian and Turkish.
_OTHER_LATIN = re.compile(
    "ein|eine|einem|einer|der|das|und|mit|auf|een|het|op|met|un|une|le|la|les|de|des|du|et|dans|"
    "sur|avec|una|el|los|en|con|y|um|uma|em|com|di|il|che|yang|dan|dengan|seorang|bir|ve|ile"
)


def detect_tokenizer(captions: Sequence[str]) -> Tokenizer:
    sample = _sample(captions)
    runs = [re.findall(f"{UNSPACED.pattern}+", caption) for caption in sample]
    if sample and fmean(map(bool, runs)) >= 0.3:
        # Where someone has put spaces between the words, they are the better unit.
        spaced = fmean(len(text.split()) > 2 for text in sample) > 0.5
        short = fmean(len(run) for found in runs for run in found) < 4
        return "words" if spaced and short else "characters"
    return "ptb" if is_english(captions) else "words"


def is_english(captions: Sequence[str]) -> bool:
    """True unless there are signs of another language: a list of nouns gives none either way."""
    sample = [caption.lower() for caption in _sample(captions)]
    words = [word for caption in sample for word in split_words(caption)]
    if not words:
        return True
    if fmean(map(is_in_latin_letters, sample)) <= 0.9:
        return False
    english = fmean(bool(_ENGLISH.fullmatch(word)) for word in words)
    other = fmean(bool(_OTHER_LATIN.fullmatch(word)) or not word.isascii() for word in words)
    return other < 0.1 or other <= 2 * english


def is_in_latin_letters(caption: str) -> bool:
    return len(_NOT_LATIN.findall(caption.lower())) <= len(caption) / 5


def _sample(captions: Sequence[str]) -> Sequence[str]:
    return captions[:: max(1, len(captions) // CAPTIONS_TO_JUDGE_BY)]
