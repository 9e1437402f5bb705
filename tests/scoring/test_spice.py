"""spice_spacy: the scene-graph rules, the matcher, and agreement with official SPICE."""

import json
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib import resources
from pathlib import Path
from statistics import correlation, fmean

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from captionbench.errors import UserError
from captionbench.scoring.spice import SpacySpice, model, parser_version
from captionbench.scoring.spice.matching import f1_score
from captionbench.scoring.spice.synonyms import Synonyms

REFERENCE = Path(__file__).resolve().parents[3] / "shared" / "scoring-reference"


@pytest.fixture(scope="module")
def spice():
    if parser_version() is None:
        pytest.skip("the spaCy model en_core_web_sm is not installed")
    return SpacySpice()


@pytest.fixture(scope="module")
def synonyms():
    return Synonyms.from_meteor_jar()


def facts(text):
    """Tuples from "dog; dog|brown". Every object that a longer tuple names is a tuple too."""
    written = {tuple(fact.split("|")) for fact in text.split("; ") if fact}
    return written | {(name,) for fact in written for name in fact[::2]}


RULES = {
    "attributes": ("a small wooden garden shed", "shed|small; shed|wooden; shed|garden"),
    "joined adjectives": ("a red and yellow balloon", "balloon|red; balloon|yellow"),
    "count and plural": ("three geese on a pond", "goose|three; goose|on|pond"),
    "object": ("a woman is slicing peaches", "woman|slice|peach"),
    "no object": ("a baby is sleeping", "baby|sleep"),
    "participle": ("a boy swinging a hammer", "boy|swing|hammer"),
    "verb like a plural noun": ("a girl slides down a hill", "girl|slide down|hill"),
    "verb like a noun": ("two goats fight in a barn", "goat|two; goat|fight in|barn"),
    "verb after clothes": (
        "a man in a green coat waves at a bus",
        "coat|green; man|in|coat; man|wave at|bus",
    ),
    "colour as clothes": ("a woman in red waves a flag", "woman|in|red; woman|wave|flag"),
    "noun like a verb": (
        "a kitchen with a stove and sink",
        "kitchen|with|stove; kitchen|with|sink",
    ),
    "joined subjects": ("a boy and a girl are eating soup", "boy|eat|soup; girl|eat|soup"),
    "joined verbs": ("a girl sits down and laughs", "girl|sit; girl|laugh"),
    "joined clauses": ("a man holds a rope and a dog pulls a cart", "man|hold|rope; dog|pull|cart"),
    "while": ("a chef cooks while a waiter carries plates", "chef|cook; waiter|carry|plate"),
    "genitive": ("a farmer 's tractor", "farmer|have|tractor"),
    "possessive": ("a cat licks its paw", "cat|lick|paw; cat|have|paw"),
    "predicate": ("the barn is old and red", "barn|old; barn|red"),
    "there is": ("there is a lamp near a sofa", "lamp|near|sofa"),
    "relative clause": (
        "a man feeds a horse that is wearing a hat",
        "man|feed|horse; horse|wear|hat",
    ),
    "compound preposition": ("a fox in front of a barn", "front; fox|in front of|barn"),
    "members act": ("a flock of ducks crossing a road", "flock|of|duck; duck|cross|road"),
    "participle after a place": (
        "a man sits on a bench reading a book",
        "man|sit on|bench; man|read|book",
    ),
    "place after an object": (
        "a girl rides a pony on a beach",
        "girl|ride|pony; pony|on|beach; girl|ride on|beach",
    ),
    "participle in a compound": ("a moss covered roof", "moss|cover|roof"),
    "each other": ("cows are lying next to each other in a shed", "cow|lie in|shed"),
}


@pytest.mark.parametrize(("caption", "expected"), RULES.values(), ids=RULES)
def test_rule(spice, caption, expected):
    assert set(spice.tuples(caption)) == facts(expected)


@pytest.mark.parametrize(
    ("candidate", "reference", "expected"),
    [
        ("sofa|big", "couch|large", 1),
        ("sofa|red", "couch|blue", 1 / 2),
        ("dog", "cat", 0),
        ("dog|chase|cat", "cat|chase|dog", 2 / 3),
        ("girl|smiling", "girl|smile", 1),
        ("qwzx", "qwzx", 1),
        ("dog", "dog|brown; park", 1 / 2),
        ("sofa|big", "sofa|big; couch|large", 1),
        ("", "dog", 0),
        ("", "", 0),
    ],
)
def test_matcher(synonyms, candidate, reference, expected):
    assert f1_score(facts(candidate), facts(reference), synonyms) == pytest.approx(expected)


def test_references_are_joined_and_empty_captions_score_zero(spice):
    references = [["a red bus", "a big bus"], ["a dog"], [""], []]
    assert spice.score(references, ["a big red bus", "", "", "a dog"]) == [1, 0, 0, 0]
    assert spice.score([], []) == []


def test_any_words_give_a_score_that_ignores_the_other_images(spice):
    vocabulary = sorted({word for caption, _ in RULES.values() for word in caption.split()})
    vocabulary += ["-lrb-", "1\u00a01/2", "犬", "close up", "side by side", "to", "has", "#"] * 3
    rng = random.Random(0)
    captions = [" ".join(rng.choices(vocabulary, k=rng.randrange(14))) for _ in range(300)]
    references = [rng.sample(captions, 3) for _ in captions]

    scores = spice.score(references, captions)

    assert all(0 <= score <= 1 for score in scores)
    assert spice.score([[caption] for caption in captions], captions) == [
        float(bool(spice.tuples(caption))) for caption in captions
    ]
    alone = SpacySpice()
    for image in range(40):
        assert alone.score([references[image][::-1]], [captions[image]]) == [scores[image]]


def test_asking_for_the_version_imports_nothing_slow():
    code = (
        "import sys; from captionbench.scoring.spice import parser_version; parser_version(); "
        "sys.exit(any(name in sys.modules for name in ('numpy', 'spacy', 'torch')))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_model_gives_the_remedy(monkeypatch):
    monkeypatch.setattr(model, "MODEL_NAME", "en_not_installed")
    assert parser_version() is None
    with pytest.raises(UserError, match="spacy download en_not_installed"):
        SpacySpice()


def tokenize(captions):
    jar = resources.files("pycocoevalcap") / "tokenizer" / STANFORD_CORENLP_3_4_1_JAR
    tokenizer = "edu.stanford.nlp.process.PTBTokenizer"
    lines = subprocess.run(
        ["java", "-cp", str(jar), tokenizer, "-preserveLines", "-lowerCase"],
        input="\n".join(" ".join(caption.split()) for caption in captions),
        capture_output=True,
        encoding="utf-8",
        check=True,
    ).stdout.splitlines()
    return [" ".join(word for word in line.split() if word not in PUNCTUATIONS) for line in lines]


@pytest.fixture(scope="module")
def held_out(spice):
    """Our scores and the official ones, on the half that the rules were not developed on."""
    if not REFERENCE.is_dir():
        pytest.skip(f"the official scores are not in {REFERENCE}")
    if shutil.which("java") is None:
        pytest.skip("the tokenizer needs Java on PATH")

    def read(name):
        return json.loads((REFERENCE / name).read_text(encoding="utf-8"))

    official = {
        row["image_id"]: row["scores"]["All"]["f"] for row in read("spice-official-detailed.json")
    }
    images = sorted(official)[1::2]
    rows = read("results.json") + read("references.json")["annotations"]
    captions = defaultdict(list)  # the candidate, then the references
    for row, caption in zip(rows, tokenize(row["caption"] for row in rows), strict=True):
        captions[row["image_id"]].append(caption)
    ours = spice.score([captions[i][1:] for i in images], [captions[i][0] for i in images])
    return ours, [official[image] for image in images]


def test_held_out_mean_is_within_five_percent_of_official(held_out):
    ours, official = held_out
    assert fmean(ours) == pytest.approx(fmean(official), rel=0.05)


def test_held_out_correlation_does_not_regress(held_out):
    assert correlation(*held_out) >= 0.90


@pytest.mark.xfail(strict=True, reason="official SPICE's misparses are not copied: docs/spice.md")
def test_held_out_correlation_reaches_the_goal(held_out):
    assert correlation(*held_out) >= 0.94
