"""Caption and score all of one encoder's cells, with one start of the Java scorer."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from captionbench.core.storage import content_digest, file_digest
from captionbench.datasets.prepared import read_captions
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.settings import CaptionSettings
from captionbench.scoring.lines import write_lines
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.settings import ScoreSettings
from layout import (
    FOLDERS,
    PREPARED,
    feature_inputs,
    features_file,
    lines_folder,
    read_fingerprint,
    read_runtime,
    result_folder,
    scored_model,
)


class Scoring:
    """What scoring any model takes. `inputs` is a digest of it."""

    def __init__(self, fingerprint: Mapping[str, Any]) -> None:
        self.settings = ScoreSettings(**fingerprint["score"])
        self.search = CaptionSettings(**fingerprint["caption"])
        splits: list[str] = ["val", self.settings.split]
        self.references = {name: read_captions(PREPARED / f"{name}.json") for name in splits}
        self.tokenizer = read_vocabulary(PREPARED / "vocabulary.json").tokenizer
        self.inputs = content_digest([fingerprint, self.references, self.tokenizer])

    def scorer(self) -> Scorer:
        settings = self.settings.located(FOLDERS.resolve)
        return Scorer(settings.spice, None, settings.corenlp, settings.spice_cache, self.tokenizer)


def main(encoder: str) -> None:
    fingerprint = read_fingerprint("score")
    scoring = Scoring(fingerprint["scoring"])
    references, split = scoring.references, scoring.settings.split
    shared_inputs = content_digest([feature_inputs(encoder), scoring.inputs])

    def make(scorer: Scorer, decoder: str, seed: int, model_file: Path, folder: Path) -> None:
        scorer.warm_up()
        # Deferred: the JVM starts meanwhile, and cells that are already scored need no torch.
        from captionbench.captioning.evaluation import evaluate
        from captionbench.core.hardware import pick_device
        from inputs import scored_model_and_cache

        model, cache = scored_model_and_cache(
            model_file,
            features_file(encoder),
            encoder,
            decoder,
            seed,
            pick_device(read_runtime().device),
        )
        label = f"{encoder} {decoder}"
        evaluate(model, cache, references, split, scoring.search, scorer, folder, label)

    with scoring.scorer() as scorer:
        for decoder, seed in product(fingerprint["decoders"], fingerprint["seeds"]):
            model_file = scored_model(encoder, decoder, seed, decoder in fingerprint["finetuned"])
            inputs = [shared_inputs, fingerprint["decoder_code"][decoder], file_digest(model_file)]
            work = partial(make, scorer, decoder, seed, model_file)
            FOLDERS.produce(result_folder(encoder, decoder, seed), inputs, work, keep=True)
        # The same for every encoder, so only the first of them scores these.
        train = read_captions(PREPARED / "train.json")
        lines = partial(write_lines, scorer=scorer, train=train, references=references[split])
        FOLDERS.produce(lines_folder(encoder), [scoring.inputs, train], lines, keep=True)
