"""Caption and score all of one encoder's cells, with one start of the Java scorer."""

from functools import partial
from itertools import product
from pathlib import Path

from captionbench.datasets.captions import read_captions
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.settings import ScoreSettings
from captionbench.scoring.stored_lines import write_lines
from captionbench.search_settings import CaptionSettings
from captionbench.storage import content_digest, file_digest
from layout import (
    FOLDERS,
    PREPARED,
    feature_inputs,
    lines_folder,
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
    tokenizer = read_vocabulary(PREPARED / "vocabulary.json").tokenizer
    shared_inputs = content_digest([feature_inputs(encoder), scoring, references, tokenizer])

    def make(scorer: Scorer, decoder: str, seed: int, model_file: Path, folder: Path) -> None:
        scorer.warm_up()
        # Deferred: the JVM starts meanwhile, and cells that are already scored need no torch.
        from captionbench.evaluation import evaluate
        from captionbench.features.cache import FeatureCache
        from captionbench.hardware import pick_device
        from inputs import own_cache, own_model

        model = own_model(model_file, decoder, seed)
        model.decoder.to(pick_device(read_runtime().device))
        tuned = decoder in fingerprint["finetuned"]
        cache = FeatureCache(model_file.with_name("features.h5")) if tuned else own_cache(encoder)
        label = f"{encoder} {decoder}"
        evaluate(model, cache, references, settings.split, search, scorer, folder, label)

    settings = settings.located(FOLDERS.resolve)
    with Scorer(settings.spice, None, settings.corenlp, settings.spice_cache, tokenizer) as scorer:
        for decoder, seed in product(fingerprint["decoders"], fingerprint["seeds"]):
            folder_of = tuned_folder if decoder in fingerprint["finetuned"] else model_folder
            model_file = folder_of(encoder, decoder, seed) / "model.safetensors"
            inputs = [shared_inputs, fingerprint["decoder_code"][decoder], file_digest(model_file)]
            work = partial(make, scorer, decoder, seed, model_file)
            FOLDERS.produce(result_folder(encoder, decoder, seed), inputs, work, keep=True)
        # The same for every encoder, so only the first of them scores these.
        train, scored = read_captions(PREPARED / "train.json"), references[settings.split]
        lines = partial(write_lines, scorer=scorer, train=train, references=scored)
        FOLDERS.produce(
            lines_folder(encoder), [scoring, train, scored, tokenizer], lines, keep=True
        )
