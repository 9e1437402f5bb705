"""Sides for scoring, in result files a second: BLEU, METEOR, ROUGE-L and CIDEr."""

import os
import random
from importlib.util import find_spec
from itertools import cycle, islice
from math import ceil

from benchmarks.measuring import Round
from benchmarks.workload import Workload
from captionbench.scoring.java import find_java

FILES = 20


def is_possible() -> bool:
    return find_spec("pycocoevalcap") is not None and find_java() is not None


def ours(work: Workload) -> Round:
    """Every round starts its own Java, and scores all the files."""
    from captionbench.scoring.scorer import Scorer

    files = _result_files(work)

    def score() -> int:
        with Scorer(spice="none", tokenizer="ptb") as scorer:
            return len([scorer.score(work.test, results) for results in files])

    return score


def pycocoevalcap(rounds: int, work: Workload) -> Round:
    """The steps of its `COCOEvalCap`, without SPICE. The files are shared out over the rounds."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    java = find_java()
    assert java is not None
    os.environ["PATH"] = os.pathsep.join([str(java.parent), os.environ["PATH"]])
    references = {image: [{"caption": t} for t in texts] for image, texts in work.test.items()}
    upcoming = cycle(_result_files(work))

    def call(results: dict[str, str]) -> None:
        candidates = {image: [{"caption": text}] for image, text in results.items()}
        tokenized = [PTBTokenizer().tokenize(side) for side in (references, candidates)]
        for metric in (Bleu(4), Meteor(), Rouge(), Cider()):
            metric.compute_score(*tokenized)

    return lambda: len(list(map(call, islice(upcoming, ceil(FILES / rounds)))))


def _result_files(work: Workload) -> list[dict[str, str]]:
    """Each caption begins as one of its references, and ends as another image's."""
    chance, everything = random.Random(0), list(work.test.values())

    def caption(texts: list[str]) -> str:
        other = chance.choice(chance.choice(everything))
        return " ".join(chance.choice(texts).split()[:5] + other.split()[-6:])

    return [{image: caption(texts) for image, texts in work.test.items()} for _ in range(FILES)]
