"""Stanford's PTB tokenizer, giving the tokens that pycocoevalcap's wrapper gives."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from captionbench.errors import UserError
from captionbench.scoring.java import JVM_OPTIONS, jar_path, java_failure

# The wrapper also lists brackets, but in upper case, so `-lrb-` survives in published scores.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])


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
