"""Metrics as plug-ins, and the built-in ones against pycocoevalcap's classes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from captionbench import Metric, Scorer, UserError, register_metric
from captionbench.core.plugins import plugins_loaded
from captionbench.scoring.cider import CiderD
from captionbench.scoring.lines import read_lines, write_lines
from captionbench.scoring.scorer import Scores
from captionbench.scoring.tools import Tools

REFERENCES = {7: ["A brown Dog.", "It runs."], "cat": ["A cat."], 2: ["Two men."]}
RESULTS = {2: "Two men, sitting!", 7: "A dog.", "cat": ""}
PHOTOS = {image: Path(f"{image}.jpg") for image in REFERENCES}


@pytest.fixture
def scorer():
    with plugins_loaded(), Scorer("none", Tools(None, None), tokenizer="words") as scorer:
        yield scorer


def add(name, statistics, aggregate=None, **attributes):
    attributes["statistics"] = staticmethod(statistics)
    attributes |= {"aggregate": staticmethod(aggregate)} if aggregate else {}
    register_metric(name)(type("Mine", (Metric,), {"__module__": "mine.py", **attributes}))


def lengths(captions):
    return [len(text.split()) for text in captions.tokenized_candidates]


TEXTS = st.lists(st.sampled_from(["a", "dog", "cat", "on", "mat"]), max_size=9).map(" ".join)


@given(st.lists(st.tuples(st.lists(TEXTS, min_size=1, max_size=4), TEXTS), max_size=6))
@example([([""], "")] * 300)  # more than CIDEr takes at once
@example([(["a dog"], "a dog"), (["", "a dog"], "")])
def test_cider_and_bleu_equal_pycocoevalcaps(images):
    references, results = (
        dict(enumerate(s)) for s in zip(*images, *[(["a dog"], "a")] * 2, strict=True)
    )
    with Scorer("none", Tools(None, None), tokenizer="whitespace") as scorer:
        scores = scorer.score(references, results)
    sides = references, {image: [text] for image, text in results.items()}
    bleus = zip(*Bleu(4).compute_score(*sides, verbose=0), strict=True)
    expected = {f"bleu{order}": found for order, found in enumerate(bleus, 1)}
    for key, (corpus, each) in {**expected, "cider": Cider().compute_score(*sides)}.items():
        ours = [scores.corpus[key], *(own[key] for own in scores.per_image.values())]
        assert ours == pytest.approx(100 * np.array([corpus, *each]), abs=1e-9), key


@pytest.mark.parametrize("images", [3, 9170])  # where numpy's log and Python's may round apart
def test_words_that_every_image_has_earn_no_cider(images):
    assert CiderD([[["a"]]] * images).score([["a"]] * images) == 0


def test_a_plug_in_gets_raw_and_tokenized_captions_and_its_mean_comes_last(scorer):
    seen = []
    add("length", lambda captions: seen.append(captions) or lengths(captions))
    scores = scorer.score(REFERENCES, RESULTS, photos=PHOTOS)
    assert vars(seen[0]) == {
        "ids": (7, "cat", 2),
        "references": (("A brown Dog.", "It runs."), ("A cat.",), ("Two men.",)),
        "candidates": ("A dog.", "", "Two men, sitting!"),
        "tokenized_references": (("a brown dog", "it runs"), ("a cat",), ("two men",)),
        "tokenized_candidates": ("a dog", "", "two men sitting"),
        "photos": (),
    }
    assert list(scores.corpus.items())[-1] == ("length", pytest.approx(500 / 3))
    assert [own["length"] for own in scores.per_image.values()] == [200, 0, 300]
    assert scores.signature["metric_length"] == "mine.py"


def test_an_aggregate_is_of_the_summed_statistics(scorer):
    def counts(captions):
        return np.column_stack([lengths(captions), [4, 1, 5]])

    add("ratio", counts, lambda totals: (totals[..., 0] / totals[..., 1]) ** 2)
    scores = scorer.score(REFERENCES, RESULTS, statistics=True)
    assert (scores.corpus["ratio"], scores.per_image[2]["ratio"]) == pytest.approx((25, 36))
    stored = {"val_cider": np.ones((9, 2)), **dict(reversed(scores.statistics.items()))}
    again = Scores.from_statistics(list(REFERENCES), stored, scores.signature)
    assert (again, list(again.corpus)) == (scores, list(scores.corpus))


def test_a_metric_that_needs_photos_gets_them_or_is_explained(scorer, capsys, tmp_path):
    add("looks", lambda captions: [len(p.stem) for p in captions.photos], needs_photos=True)
    assert scorer.score(REFERENCES, RESULTS, photos=PHOTOS).per_image["cat"]["looks"] == 300
    write_lines(tmp_path, scorer, REFERENCES, REFERENCES, PHOTOS)
    assert read_lines(tmp_path).statistics["constant"].rows["looks"][:, 0].tolist() == [1, 3, 1]
    for _ in range(2):
        assert "looks" not in scorer.score(REFERENCES, RESULTS).corpus
    assert capsys.readouterr().err.count("'looks' is absent: it needs the photos") == 1
    with pytest.raises(UserError, match="these images have none: cat, 2"):
        scorer.score(REFERENCES, RESULTS, photos={7: PHOTOS[7]})


@pytest.mark.parametrize(
    ("returned", "aggregate", "message"),
    [
        ([1, 2], None, r"the shape \(2,\) for 3 images"),
        (None, None, "returned None for 3 images"),
        (np.ones((3, 2)), None, r"shape \(3, 2\).*an aggregate of its own"),
        ({7: 1}, None, "returned {7: 1}"),
        ([1, np.nan, np.inf], None, "NaN, None or infinity for these images: cat, 2"),
        (np.ones((3, 2)), lambda totals: totals[0] / totals[1], "on the last axis"),
        (np.ones((3, 2)), lambda totals: totals[..., 5], "aggregate failed"),
        ([1, 0, 1], lambda totals: 1 / totals[..., 0], "guard its divisions"),
    ],
)
def test_what_a_plug_in_returns_is_checked(scorer, returned, aggregate, message):
    add("mine", lambda captions: returned, aggregate)
    with pytest.raises(UserError, match=f"The metric 'mine' of mine.py: .*{message}"):
        scorer.score(REFERENCES, RESULTS)


@pytest.mark.parametrize("name", ["cider", "val_cider", "seeds", "cider_low", "x_p", "name", "a b"])
def test_a_name_that_would_collide_is_refused(name):
    with pytest.raises(UserError, match=f"'{name}' (cannot name|is a built-in)"):
        register_metric(name)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lengths, "no subclass"),
        (type("A", (Metric,), {}), "computes nothing"),
        (type("A", (Metric,), {"statistics": lengths, "aggregate": lengths}), "@staticmethod"),
        (type("A", (Metric,), {"statistics": lengths, "title": 3}), "not text"),
    ],
)
def test_what_is_no_metric_is_refused(target, message):
    with pytest.raises(UserError, match=message):
        register_metric("mine")(target)


def test_only_starts_no_other_metrics_tool(tmp_path, monkeypatch):
    monkeypatch.setattr("captionbench.scoring.spice.scorer.EnglishModel", None)
    with Scorer("spacy", Tools(tmp_path / "no-java", "a parser"), tokenizer="words") as scorer:
        scores = scorer.score(REFERENCES, RESULTS, only={"cider", "bleu2", "spice"})
        assert list(scores.corpus) == ["bleu2", "cider"]
        with pytest.raises(UserError, match="Did you mean 'cider'"):
            scorer.score(REFERENCES, RESULTS, only=["CIDEr"])


def test_training_gets_cider_with_numpy_alone():
    source = """
import sys, numpy
before = set(sys.modules)
import captionbench.scoring.cider
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", source], text=True) == "{'captionbench'}\n"
    )
