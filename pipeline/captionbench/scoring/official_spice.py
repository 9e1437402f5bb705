"""The SPICE jar of Anderson et al., which pycocoevalcap ships."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from captionbench.core.errors import UserError
from captionbench.scoring import corenlp
from captionbench.scoring.java import JVM_OPTIONS, find_java, jar_path, last_words
from captionbench.scoring.metrics import Captions, Metric

# Later ones shut its serialiser out of their classes, and drop the JavaScript that writes its JSON.
JAVA_VERSIONS = range(8, 14)
PARSER_OPTIONS = ("-Xmx8g", "-XX:TieredStopAtLevel=4")
START_TIMEOUT_S, SECONDS_PER_CAPTION = 600.0, 1.0


class OfficialSpice(Metric):
    """`parser` is auto, none or a folder of CoreNLP. `cache` is auto or a folder for parses."""

    title = "SPICE"

    def __init__(self, parser: str = "auto", cache: str = "auto") -> None:
        java = find_java(JAVA_VERSIONS)
        if java is None:
            raise UserError(
                "Official SPICE needs Java 8 to 13, and none was found. Run `python -m "
                "captionbench.scoring.fetch --official-spice` to put Java 11 into the virtual "
                "environment, or install OpenJDK 11 and set JAVA_HOME to it. SPICE on spaCy "
                "(score.spice=spacy, --spice spacy) needs no Java."
            )
        self._java = java
        self._can_parse = parser != "none"
        if parser == "none":  # The tokenizer's older CoreNLP has the classes, but no models.
            self._jars = [jar_path("tokenizer/stanford-corenlp-3.4.1.jar")]
        else:
            self._jars = (
                corenlp.fetched_jars() if parser == "auto" else corenlp.jars_in(Path(parser))
            )
        self._cache = user_cache_path("captionbench") / "spice" if cache == "auto" else Path(cache)
        self._cache.mkdir(parents=True, exist_ok=True)
        if not all(os.access(path, os.W_OK) for path in (self._cache, *self._cache.glob("*.mdb"))):
            raise UserError(f"SPICE writes to its parse cache {self._cache}. Use a writable copy.")

    def statistics(self, captions: Captions) -> list[float]:
        return self.score(captions.tokenized_references, captions.tokenized_candidates)

    def score(self, references: Sequence[Sequence[str]], candidates: Sequence[str]) -> list[float]:
        """Each tokenized candidate's F1, from 0 to 1."""
        # An empty caption has no tuples, and cannot be a key of the cache.
        items = [
            {"image_id": row, "test": candidate, "refs": [text for text in texts if text]}
            for row, (texts, candidate) in enumerate(zip(references, candidates, strict=True))
            if candidate and any(texts)
        ]
        answers = self._run(items) if items else []
        scores = {answer["image_id"]: answer["scores"]["All"]["f"] for answer in answers}
        if len(scores) != len(items):
            raise self._failure(f"scored {len(scores)} of {len(items)} images")
        return [scores.get(row) or 0.0 for row in range(len(candidates))]

    def _run(self, items: list[dict]) -> list[dict]:
        spice = jar_path("spice/spice-1.0.jar")
        # The given CoreNLP goes first: pycocoevalcap may have put one of its own into lib.
        class_path = os.pathsep.join(map(str, [*self._jars, spice, spice.parent / "lib" / "*"]))
        with tempfile.TemporaryDirectory() as scratch:
            given, answer = Path(scratch, "captions.json"), Path(scratch, "scores.json")
            given.write_text(json.dumps(items), encoding="ascii")
            command: list[str | Path] = [self._java, *JVM_OPTIONS, *PARSER_OPTIONS]
            command += ["-cp", class_path, "edu.anu.spice.SpiceScorer", given]
            command += ["-cache", self._cache, "-out", answer, "-subset", "-silent"]
            captions = sum(1 + len(item["refs"]) for item in items)
            limit = START_TIMEOUT_S + SECONDS_PER_CAPTION * captions
            try:
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=limit
                )
            except subprocess.TimeoutExpired:
                raise self._failure(f"did not finish in {limit:g} s") from None
            if done.returncode != 0 or not answer.is_file():
                raise self._failure(f"ended with status {done.returncode}", done.stderr)
            try:
                return json.loads(answer.read_text(encoding="utf-8"))
            except ValueError as error:
                raise self._failure("wrote no JSON", done.stderr) from error

    def _failure(self, cause: str, stderr: bytes = b"") -> UserError:
        remedy = (
            f"Check that 8 GB of memory are free, that {self._java} is a Java for x86-64, and that "
            f"{self._jars[0].parent} holds whole jars."
            if self._can_parse
            else f"Without CoreNLP it can score only the captions in {self._cache}. Set "
            "score.corenlp (--corenlp) to auto or to a folder."
        )
        return UserError(f"Official SPICE {cause}. {remedy}{last_words(stderr)}")
