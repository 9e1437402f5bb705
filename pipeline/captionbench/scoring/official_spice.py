"""The SPICE jar of Anderson et al., which pycocoevalcap ships, and the CoreNLP that it needs."""

import json
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from captionbench.core.errors import UserError
from captionbench.core.transfer import TIMEOUT_S, fetch
from captionbench.scoring.java import JVM_OPTIONS, find_java, jar_path, last_words
from captionbench.scoring.metrics import Captions, Metric

# Later ones shut its serialiser out of their classes, and drop the JavaScript that writes its JSON.
JAVA_VERSIONS = range(8, 14)
PARSER_OPTIONS = ("-Xmx8g", "-XX:TieredStopAtLevel=4")
START_TIMEOUT_S, SECONDS_PER_CAPTION = 600.0, 1.0
CORENLP = "3.6.0"
JARS = (f"stanford-corenlp-{CORENLP}.jar", f"stanford-corenlp-{CORENLP}-models.jar")
MAVEN = f"https://repo1.maven.org/maven2/edu/stanford/nlp/stanford-corenlp/{CORENLP}"
MOST_BYTES = 10**9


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
            self._jars = fetched_jars() if parser == "auto" else jars_in(Path(parser))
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


def jars_in(folder: Path) -> list[Path]:
    """At any depth, so the folder may be where Stanford's zip file was unpacked."""
    found = {name: min(folder.rglob(name), default=None) for name in JARS}
    if missing := [name for name, path in found.items() if path is None]:
        raise UserError(
            f"The CoreNLP folder {folder} has no {' and no '.join(missing)}. Download from "
            f"{MAVEN}/, or set score.corenlp (--corenlp) to auto to have that done."
        )
    return [path for path in found.values() if path]


def fetched_jars() -> list[Path]:
    """Downloaded the first time, about 385 MB, into the user's cache."""
    jars = [user_cache_path("captionbench") / "corenlp" / name for name in JARS]
    for jar in jars:
        try:
            if not jar.is_file():
                _download(f"{MAVEN}/{jar.name}", jar)
        except (OSError, HTTPException, ValueError, UserError) as error:
            raise UserError(
                f"Official SPICE needs CoreNLP {CORENLP}, which could not be fetched ({error}). "
                f"Check the network, or save {' and '.join(JARS)} from {MAVEN}/ in a folder, and "
                "set score.corenlp (--corenlp) to it. If the parse cache holds every caption, set "
                "it to none."
            ) from error
    return jars


def _download(address: str, path: Path) -> None:
    """Maven's checksum comes from the same server, so it shows damage but not tampering."""
    with urllib.request.urlopen(f"{address}.sha1", timeout=TIMEOUT_S) as response:
        expected = response.read(40).decode("ascii").lower()
    with FileLock(path.parent.with_suffix(".lock")):  # since two projects share the user's cache
        if not path.is_file():
            fetch(address, path, "sha1", expected, MOST_BYTES)
