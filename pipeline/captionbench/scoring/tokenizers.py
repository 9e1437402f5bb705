"""From raw captions to the words that the metrics count."""

import functools
import re
import subprocess
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.settings import Tokenizer
from captionbench.datasets.words import split_words
from captionbench.scoring.java import JVM_OPTIONS, jar_path, java_failure
from captionbench.scoring.tools import STAND_IN_TOKENIZER

# The wrapper also lists brackets, but in upper case, so `-lrb-` survives in published scores.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_APOSTROPHES = str.maketrans("’‘", "''")
_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
_FUSED_WORDS = re.compile(r"\b(can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b))")


class PtbTokenizer:
    name = "ptb"

    def __init__(self, java: Path, timeout_s: float = 600) -> None:
        self._java = java
        self._timeout_s = timeout_s

    def tokenize(self, captions: Sequence[str]) -> list[str]:
        """Each caption as lower-case tokens between spaces, without punctuation.

        A caption's last token can depend on the next caption, so order matters.
        """
        if not captions:
            return []
        # The jar ends a line at \r, \x0b, \x0c, U+2028 and more; `split` knows them all.
        text = "".join(" ".join(caption.split()) + "\n" for caption in captions)
        lines = self._run_jar(text).removesuffix("\n").split("\n")
        if len(lines) != len(captions):
            raise self._failure(f"returned {len(lines)} lines for {len(captions)} captions")
        # Not `split()`: the token "1 1/2" holds a no-break space.
        return [
            " ".join(token for token in line.rstrip().split(" ") if token not in PUNCTUATION)
            for line in lines
        ]

    def _run_jar(self, text: str) -> str:
        command = [
            str(self._java),
            *JVM_OPTIONS,
            "-cp",
            str(jar_path("tokenizer/stanford-corenlp-3.4.1.jar")),
            "edu.stanford.nlp.process.PTBTokenizer",
            "-preserveLines",
            "-lowerCase",
        ]
        try:
            finished = subprocess.run(
                command,
                input=text.encode(errors="replace"),
                capture_output=True,
                timeout=self._timeout_s,
            )
        except subprocess.TimeoutExpired:
            raise self._failure(f"did not finish in {self._timeout_s:g} s") from None
        except OSError as error:
            raise self._failure(f"could not start ({error.strerror})") from None
        if finished.returncode != 0:
            said = finished.stderr or finished.stdout
            raise self._failure(f"ended with status {finished.returncode}", said)
        return finished.stdout.decode(errors="replace")

    def _failure(self, cause: str, stderr: bytes = b"") -> UserError:
        return java_failure("The PTB tokenizer", self._java, cause, stderr)


class StandInTokenizer:
    name = STAND_IN_TOKENIZER

    def tokenize(self, captions: Sequence[str]) -> list[str]:
        """Each caption as lower-case tokens between spaces, without punctuation."""
        return [" ".join(_tokens(caption)) for caption in captions]


def _tokens(caption: str) -> list[str]:
    text = caption.lower().translate(_APOSTROPHES)
    text = _FUSED_WORDS.sub(r"\1 ", _CLITIC.sub(r" \1", text))
    return [_BRACKETS.get(token, token) for token in _token_pattern().findall(text)]


@functools.cache
def _token_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, and so would cut Hindi or Thai words apart.
    planes = map(chr, [*range(0x20000), *range(0xE0000, 0xE1000)])  # No others have any.
    marks = "".join(char for char in planes if unicodedata.category(char).startswith("M"))
    letter = rf"[\w{marks}]"
    return re.compile(
        rf"""
          (?:[a-z]\.){{2,}}(?!{letter})                       # u.s.
        | (?:mrs?|ms|dr|st|mt|jr|ave|blvd|etc|inc|co|vs)\.(?!{letter})
        | '(?:s|re|ve|ll|d|m)\b
        | {letter}+ (?:                                       # a word, which goes on over
            (?: [-/'\u200c\u200d]                             # t-shirt, and/or, o'clock
              | (?<=\d)[.,:](?=\d)                            # 1,000 and 10:30
              | (?<=[a-z])\.(?=[a-z])                         # example.com
            ) {letter}+
          )*
        | [?!]{{2,}}                                          # PTB keeps these runs
        | [()\[\]{{}}&$%\#@*+=/<>]
        """,
        re.VERBOSE,
    )


class UnicodeTokenizer:
    def __init__(self, name: Tokenizer) -> None:
        self.name: Tokenizer = name

    def tokenize(self, captions: Sequence[str]) -> list[str]:
        return [" ".join(split_words(caption, tokenizer=self.name)) for caption in captions]
