from dataclasses import replace

import numpy as np
import pytest

from captionbench.compat.stages import check_cache, check_vocabulary, check_words_of
from captionbench.core.errors import UserError
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.features.cache import FeatureCache
from captionbench.features.writing import CacheWriter

IMAGES = [ImageFile("a.jpg", "a.jpg", "1" * 64), ImageFile("b.jpg", "b.jpg", "2" * 64)]
EXTRACT = {"weights": "pretrained", "resize": "squash", "size": "auto", "grid": 7}
PREPROCESSING = {"resize": "squash", "size": 224}
RECORD = {"encoder": "resnet18", "weights": "v1", "preprocessing": PREPROCESSING, "grid": 7}


@pytest.mark.parametrize(
    ("name", "changes", "images", "difference"),
    [
        ("resnet50", {}, IMAGES, "encoder resnet18, and this run has resnet50"),
        ("resnet18", {"size": 64}, IMAGES, "extract.size 224, and this run has 64"),
        ("resnet18", {"weights": "random"}, IMAGES, "weights v1, and this run has random"),
        ("resnet18", {}, [replace(IMAGES[0], id="c.jpg")], "no features for c.jpg"),
        ("resnet18", {}, [IMAGES[0], replace(IMAGES[1], sha256="3")], "other photos as b.jpg"),
    ],
)
def test_a_cache_of_another_run_is_refused(tmp_path, name, changes, images, difference):
    writer = CacheWriter(tmp_path, ["a.jpg", "b.jpg"], RECORD, [image.sha256 for image in IMAGES])
    writer.write([(np.ones((2, 1, 3)), np.ones((2, 3)))], tmp_path / "cache.h5")
    cache = FeatureCache(tmp_path / "cache.h5")
    check_cache(cache, "label", {"name": "resnet18", "extract": EXTRACT}, IMAGES)
    with pytest.raises(UserError, match=f"cache.h5 .*{difference}"):
        check_cache(cache, "label", {"name": name, "extract": {**EXTRACT, **changes}}, images)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (build_vocabulary(["a cat"]), "with cat, dog in only one"),
        (build_vocabulary(["a dog", "dog"]), "in another order"),
        (build_vocabulary(["a dog"], tokenizer="words"), "tokenizer is words, not ptb"),
    ],
)
def test_a_model_of_another_vocabulary_is_refused(other, difference):
    with pytest.raises(UserError, match=f"model has another vocabulary than ours: .*{difference}"):
        check_vocabulary("model", other, build_vocabulary(["a dog"]), "ours")


def test_a_vocabulary_of_other_captions_is_refused():
    check_words_of("words.json", build_vocabulary(["a dog"]), {"a.jpg": ["A dog runs."]})
    with pytest.raises(UserError, match=r"words.json is of other captions.* lacks cat"):
        check_words_of("words.json", build_vocabulary(["a cat"]), {"a.jpg": ["A dog runs."]})
