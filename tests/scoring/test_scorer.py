import gzip
import itertools
import json
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionbench import Scorer, UserError
from captionbench.scoring import meteor, meteor_process
from captionbench.scoring.java import jar_path
from captionbench.scoring.registry import METRICS
from captionbench.scoring.tools import Tools
from captionbench.scoring.totals import score_of

# One process makes their slow fixtures.
pytestmark = pytest.mark.xdist_group("scorer")

BLEU_KEYS = ["bleu1", "bleu2", "bleu3", "bleu4"]
NO_TOOLS = Tools(java=None, parser=None)
REFERENCES = {
    7: ["A brown dog runs on the grass.", "The dog is running."],
    "cat": ["A cat sleeps on a couch."],
    2: ["Two men sit in a café."],
}
RESULTS = {7: "a brown dog runs on the grass", "cat": "a cat on a sofa", 2: "blue sky"}


@pytest.fixture(scope="module")
def scorer(java, tmp_path_factory):
    """One real JVM, started where METEOR is weakest: a decimal comma, and spaces in its path."""
    folder = tmp_path_factory.mktemp("with a space")
    shutil.copytree(jar_path("meteor/meteor-1.5.jar").parent, folder / "meteor")
    with Scorer("none", Tools(java, parser=None)) as scorer:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
            patch.setenv("LC_ALL", "C")
            for module in (meteor, meteor_process):
                patch.setattr(module, "jar_path", folder.joinpath)
            scorer.warm_up()
        yield scorer
    shutil.rmtree(folder)


def test_each_image_gets_its_own_scores(scorer):
    scores = scorer.score(REFERENCES, RESULTS)
    assert list(scores.corpus) == [*BLEU_KEYS, "meteor", "rouge_l", "cider"]
    assert scores.signature["tokenizer"] == "ptb"
    for key in ("bleu1", "meteor", "rouge_l"):
        assert scores.per_image[7][key] == pytest.approx(100)
        assert 10 < scores.per_image["cat"][key] < 90
        assert scores.per_image[2][key] == pytest.approx(0, abs=1e-6)
    values = [*scores.corpus.values(), *scores.per_image[7].values()]
    assert {type(value) for value in values} == {float}


def test_a_second_call_starts_only_the_tokenizer_for_its_results(scorer, monkeypatch):
    first = scorer.score(REFERENCES, RESULTS)
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda command, **kw: commands.append(command) or popen(command, **kw)
    )
    assert scorer.score(dict(REFERENCES), dict(reversed(RESULTS.items()))) == first
    assert len(commands) == 1
    assert "-preserveLines" in commands[0]


def test_metrics_scored_apart_equal_those_scored_together(scorer):
    whole = scorer.score(REFERENCES, RESULTS)
    parts = [
        scorer.score(REFERENCES, RESULTS, only=only)
        for only in (["meteor"], METRICS.keys() - {"meteor"})
    ]
    assert list(parts[0].corpus) == ["meteor"]
    assert "meteor" not in parts[1].signature
    assert parts[0].corpus | parts[1].corpus == whole.corpus
    assert parts[0].signature | parts[1].signature == whole.signature


def test_meteor_from_its_statistics_equals_the_jars(scorer):
    references = [
        ["the children are riding their bicycles", "a bus"],
        ["a dog"],
        ["a bus"],
        ["a b"],
    ]
    candidates = ["the kids ride a bike in front of them", "a dog", "", "b a"]
    scores = scorer.score(dict(enumerate(references)), dict(enumerate(candidates)))
    jar = scorer._meteor._process
    counts = jar.counts(references, candidates)
    *each, corpus = map(float, jar.ask([" ||| ".join(["EVAL", *counts])], 5))
    ours = [own["meteor"] / 100 for own in (scores.corpus, *scores.per_image.values())]
    assert ours == pytest.approx([corpus, *each], abs=1e-9)


def test_meteor_with_the_chosen_paraphrases_counts_as_with_all(scorer, java):
    with gzip.open(jar_path(meteor.PARAPHRASES), "rt", encoding="utf-8") as table:
        lines = [line.strip() for line in itertools.islice(table, 3 * 300_000)]
    pairs = list(zip(lines[1::3], lines[2::3], strict=True))
    awkward = [pair for pair in pairs if not re.fullmatch("[a-z0-9 ]+", "".join(pair))]
    pairs = [*awkward[:: len(awkward) // 50], *pairs[::3000]]
    pairs += [("the U.S. public", "the american public"), ("well-known", "famous")]
    pairs += [(second.title().replace(" ", "-"), first) for first, second in pairs]
    references = {image: [f"Here is {text}."] for image, (text, _) in enumerate(pairs)}
    results = {image: text for image, (_, text) in enumerate(pairs)}
    with Scorer("none", Tools(java, parser=None), tokenizer="ptb") as choosing:
        counts = choosing.score(references, results, statistics=True).statistics["meteor"]
    assert (counts == scorer.score(references, results, statistics=True).statistics["meteor"]).all()
    has_a_paraphrase = counts[:, 16:20].any(axis=1)
    assert has_a_paraphrase.mean() > 0.5


def test_awkward_captions_do_not_disturb_their_neighbours(scorer):
    references = {1: ["", "."], 2: ["a ||| b"], 3: ["one\u2028two\rthree"], 4: ["un café noir"]}
    results = {1: "", 2: "|||", 3: "one two\x0cthree", 4: "Un café noir \ud800"}
    per_image = scorer.score(references, results).per_image
    assert max(per_image[1].values()) == pytest.approx(0, abs=1e-6)
    assert per_image[3]["meteor"] == per_image[4]["meteor"] == pytest.approx(100)


def test_all_empty_results_score_zero(scorer):
    corpus = scorer.score(REFERENCES, dict.fromkeys(REFERENCES, "")).corpus
    assert set(corpus.values()) == {0}


def test_without_tools_their_metrics_are_absent_and_nothing_is_printed(capfd):
    with Scorer("spacy", NO_TOOLS) as scorer:
        scores = scorer.score(REFERENCES, RESULTS)
    assert list(scores.corpus) == [*BLEU_KEYS, "rouge_l", "cider"]
    assert scores.signature["tokenizer"] == "regex"
    assert capfd.readouterr() == ("", "")


def test_cider_on_one_image_is_absent_and_explained_once(capsys):
    with Scorer("none", NO_TOOLS) as scorer:
        for _ in range(2):
            assert "cider" not in scorer.score(REFERENCES, {7: "a dog"}).corpus
    assert capsys.readouterr().err.count("CIDEr is absent") == 1


@pytest.mark.parametrize(
    ("references", "results", "message"),
    [
        (REFERENCES, {}, "no captions"),
        (REFERENCES, {99: "a dog"}, "No reference caption for these images: 99"),
        ({1: []}, {1: "a dog"}, "No reference caption for these images: 1"),
        ({1: ["."], 2: [""]}, {1: "a", 2: "b"}, "No reference caption holds a word"),
    ],
)
def test_what_cannot_be_scored_is_an_error(references, results, message):
    with Scorer("none", NO_TOOLS) as scorer, pytest.raises(UserError, match=message):
        scorer.score(references, results)


def test_a_misspelt_spice_choice_gets_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'spacy'"):
        Scorer("spacey")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.lists(st.text(), max_size=2), st.text()), min_size=2, max_size=4))
def test_any_text_gives_finite_scores_in_range(images):
    references = {n: [*texts, "a dog"] for n, (texts, _) in enumerate(images)}
    with Scorer("none", NO_TOOLS) as scorer:
        scores = scorer.score(references, {n: text for n, (_, text) in enumerate(images)})
    assert json.loads(json.dumps(scores.corpus, allow_nan=False)) == scores.corpus
    for values in (scores.corpus, *scores.per_image.values()):
        assert all(0 <= v <= (1000 if key == "cider" else 100) + 1e-6 for key, v in values.items())


def test_summed_statistics_give_the_scores_of_any_resample(scorer):
    references = {**REFERENCES, 3: ["The children are riding their bicycles."], 4: ["A bus."]}
    results = {**RESULTS, 3: "the kids ride a bike in front of them", 4: ""}
    statistics = scorer.score(references, results, statistics=True).statistics
    for rows in ([0, 1, 2, 3, 4], [0, 0], [3, 3, 1, 4], [2, 4]):
        drawn = [list(references)[row] for row in rows]
        expected = scorer.score(
            *({n: side[i] for n, i in enumerate(drawn)} for side in (references, results))
        )
        # CIDEr's weights stay those of the whole set.
        for key in expected.corpus.keys() - ({"cider"} if len(rows) < 5 else set()):
            found = score_of(key, statistics[key][rows].sum(axis=0))
            assert found == pytest.approx(expected.corpus[key], abs=1e-6), key
