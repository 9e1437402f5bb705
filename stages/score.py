"""Caption and score all of one encoder's cells, with one start of the Java scorer."""

from functools import partial
from itertools import product
from pathlib import Path

from captionbench.datasets.captions import read_captions
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.settings import ScoreSettings
from captionbench.search_settings import CaptionSettings
from captionbench.storage import content_digest, file_digest
from layout import (
    FOLDERS,
    PREPARED,
    feature_inputs,
    features_file,
    model_folder,
    read_fingerprint,
    read_runtime,
    result_folder,
    tuned_folder,
)


def main(encoder: str) -> None:
    fingerprint = read_fingerprint("score")
    scoring = fingerprint["scoring"]
    settings, search = ScoreSettings(**scoring["score"]), CaptionSettings(**scoring["caption"])
    splits: list[str] = ["val", settings.split]
    references = {name: read_captions(PREPARED / f"{name}.json") for name in splits}
    shared_inputs = content_digest([feature_inputs(encoder), scoring, references])

    def make(scorer: Scorer, label: str, model_file: Path, features: Path, folder: Path) -> None:
        scorer.warm_up()
        # Deferred: the JVM starts meanwhile, and cells that are already scored need no torch.
        from captionbench.evaluation import evaluate
        from captionbench.features.cache import FeatureCache
        from captionbench.hardware import pick_device
        from captionbench.model import load_model

        model = load_model(model_file, pick_device(read_runtime().device))
        cache = FeatureCache(features)
        evaluate(model, cache, references, settings.split, search, scorer, folder, label)

    settings = settings.located(FOLDERS.resolve)
    with Scorer(settings.spice, None, settings.corenlp, settings.spice_cache) as scorer:
        for decoder, seed in product(fingerprint["decoders"], fingerprint["seeds"]):
            tuned = decoder in fingerprint["finetuned"]
            folder = (tuned_folder if tuned else model_folder)(encoder, decoder, seed)
            model_file = folder / "model.safetensors"
            features = folder / "features.h5" if tuned else features_file(encoder)
            inputs = [shared_inputs, fingerprint["decoder_code"][decoder], file_digest(model_file)]
            work = partial(make, scorer, f"{encoder} {decoder}", model_file, features)
            FOLDERS.produce(result_folder(encoder, decoder, seed), inputs, work, keep=True)
