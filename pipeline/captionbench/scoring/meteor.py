"""METEOR 1.5, from a JVM that is kept for further captions, since its start takes seconds."""

import itertools
import tempfile
import threading
from collections.abc import Set
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from captionbench.scoring.java import jar_path
from captionbench.scoring.meteor_process import MeteorProcess
from captionbench.scoring.metrics import Captions, Metric

PARAPHRASES = "meteor/data/paraphrase-en.gz"
# For references with more words, choosing among the paraphrases saves little over loading all.
MOST_WORDS_TO_CHOOSE_FOR = 150_000
# Loading all of them is long enough to repay it: 11 s, against 17 without.
OPTIMISING_COMPILER = "-XX:TieredStopAtLevel=4"
# METEOR 1.5's parameters for English (Denkowski and Lavie, 2014).
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase


class Meteor(Metric):
    """It loads the paraphrases that the first references can use, and all if others follow."""

    title = "METEOR"

    def __init__(self, java: Path) -> None:
        self._java = java
        self._process: MeteorProcess | None = None
        self._chosen_for: set[tuple[bytes, ...]] = set()  # empty while it has all paraphrases
        self._to_close = ExitStack()
        self._starting = threading.Lock()  # Another thread may close it meanwhile.

    def warm_up(self) -> None:
        """Start it before any references are known, and return at once."""
        with self._starting:
            if self._process is None:
                self._start_with_all_paraphrases()

    def statistics(self, captions: Captions) -> np.ndarray:
        """Both lengths, both counts of function words, four counts of matches for each matcher,
        the chunks, and both counts of matched words.
        """
        references = captions.tokenized_references
        with self._starting:
            process = self._process_for(set(itertools.chain(*references)))
        lines = process.counts(references, captions.tokenized_candidates)
        rows = np.array([line.split() for line in lines], float)
        # A caption that equals a reference is one chunk, which is not held against it.
        rows[(rows[:, 21:23] == rows[:, :2]).all(axis=1) & (rows[:, 20] == 1), 20] = 0
        return rows

    @staticmethod
    def aggregate(totals: np.ndarray) -> np.ndarray:
        # In each pair on the last axis, the candidate comes first and the reference second.
        lengths, function_words = totals[..., :2], totals[..., 2:4]
        matches = MATCHER_WEIGHTS @ totals[..., 4:20].reshape(*totals.shape[:-1], 4, 4)
        matched = DELTA * matches[..., :2] + (1 - DELTA) * matches[..., 2:]
        shares = matched / (DELTA * (lengths - function_words) + (1 - DELTA) * function_words)
        f_mean = 1 / ((1 - ALPHA) / shares[..., 0] + ALPHA / shares[..., 1])
        fragmentation = totals[..., 20] / totals[..., 21:23].mean(axis=-1)
        return np.nan_to_num(f_mean * (1 - GAMMA * fragmentation**BETA))

    def close(self) -> None:
        with self._starting:
            self._to_close.close()

    def _process_for(self, references: Set[str]) -> MeteorProcess:
        from captionbench.scoring.paraphrases import pieces_of, write_pairs_for

        if self._process and not self._chosen_for:
            return self._process
        pieces = set(map(pieces_of, references))
        if self._process and pieces <= self._chosen_for:
            return self._process
        if self._process or sum(map(len, pieces)) > MOST_WORDS_TO_CHOOSE_FOR:
            return self._start_with_all_paraphrases()
        folder = self._to_close.enter_context(tempfile.TemporaryDirectory())
        chosen = Path(folder, "paraphrases.gz")
        write_pairs_for(pieces, jar_path(PARAPHRASES), chosen)
        self._chosen_for = pieces
        return self._start(chosen)

    def _start_with_all_paraphrases(self) -> MeteorProcess:
        self._to_close.close()
        self._chosen_for = set()
        return self._start(jar_path(PARAPHRASES), OPTIMISING_COMPILER)

    def _start(self, paraphrases: Path, *java_options: str) -> MeteorProcess:
        process = MeteorProcess(self._java, paraphrases, java_options)
        self._process = self._to_close.enter_context(closing(process))
        return process
