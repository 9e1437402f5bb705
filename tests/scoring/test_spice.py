"""spice_spacy: the scene-graph rules, the matcher, and agreement with official SPICE."""

import json
import random
import subprocess
import sys
from collections import defaultdict
from statistics import correlation, fmean

import pytest

from captionbench import SpacySpice, UserError
from captionbench.scoring import tools
from captionbench.scoring.spice import model
from captionbench.scoring.spice.matching import f1_score
from captionbench.scoring.spice.synonyms import Synonyms
from captionbench.scoring.tokenizers import PtbTokenizer
from captionbench.scoring.tools import parser_version

# One process makes their slow fixtures.
pytestmark = pytest.mark.xdist_group("spice")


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
    "participle": ("two boys swinging a hammer", "boy|two; boy|swing|hammer"),
    "verb like a plural noun": ("a girl slides down a hill", "girl|slide down|hill"),
    "verb like a noun": ("two goats fight in a barn", "goat|two; goat|fight in|barn"),
    "colour as clothes": ("a woman in red waves a flag", "woman|in|red; woman|wave|flag"),
    "noun like a verb": (
        "a kitchen with a stove and sink",
        "kitchen|with|stove; kitchen|with|sink",
    ),
    "joined subjects": ("a boy and a girl are eating soup", "boy|eat|soup; girl|eat|soup"),
    "joined verbs": ("a girl sits down and laughs", "girl|sit; girl|laugh"),
    "joined clauses": ("a man holds a rope and a dog pulls a cart", "man|hold|rope; dog|pull|cart"),
    "while": ("a chef sits while a waiter carries plates", "chef|sit; waiter|carry|plate"),
    "genitive": ("a farmer 's tractor", "farmer|have|tractor"),
    "possessive": ("a cat licks its paw", "cat|lick|paw; cat|have|paw"),
    "predicate": ("the barn is old and red", "barn|old; barn|red"),
    "there is": ("there is a lamp near a sofa", "lamp|near|sofa"),
    "members act": ("a flock of ducks crossing a road", "flock|of|duck; duck|cross|road"),
    "participle in a compound": ("a moss covered roof", "moss|cover|roof"),
    "each other": ("cows are lying next to each other in a shed", "cow|lie in|shed"),
    "place after an object": ("a girl is eating soup in a barn", "girl|eat|soup; soup|in|barn"),
    "pronoun": ("a desk has a lamp near it", "desk|have|lamp; lamp|near|desk"),
}
# Wrong as English, but what official SPICE does.
QUIRKS = {
    "participle as a noun": ("goat standing in a meadow", "standing|goat; standing|in|meadow"),
    "noun before an object": ("a girl holding a lamp in a barn", "holding|girl; lamp|in|barn"),
    "no auxiliary": ("a man riding a camel", "man; camel"),
    "nearest noun acts": (
        "a man sits on a bench reading a book",
        "man|sit on|bench; bench|read|book",
    ),
    "past form as main verb": ("a man on a snow covered roof", "man|on|snow; man|cover|roof"),
    "relative clause": ("a man feeds a horse that is wearing a hat", "man|feed|horse; hat"),
    "stranded of": ("a vase that is on top of a shelf", "top; vase|of|shelf"),
    "passive": ("a truck is parked near a barn", "truck; barn"),
    "split preposition": ("a fox in front of a barn", "fox|in|front; fox|of|barn"),
    "next as an adverb": ("a fox is sitting next to a barn", "fox|sit to|barn"),
    "quantity": ("a bunch of ducks on a pond", "bunch; duck|a; duck|on|pond"),
    "first word as a verb": ("stop sign on a corner", "sign; corner"),
}
CASES = RULES | QUIRKS


@pytest.mark.parametrize(("caption", "expected"), CASES.values(), ids=CASES)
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
    proposed, wanted = (dict.fromkeys(facts(text), 1.0) for text in (candidate, reference))
    assert f1_score(proposed, [wanted], synonyms) == pytest.approx(expected)


def test_a_doubtful_fact_counts_for_its_chance(synonyms):
    candidate = {("dog",): 0.5}
    references = [{("dog",): 0.5, ("park",): 1}, {("dog",): 0.5}]
    assert f1_score(candidate, references, synonyms) == 1 / 2.25
    candidate = {("dog",): 0.4}
    assert f1_score(candidate, references, synonyms) == pytest.approx(2 * 0.4 * 0.75 / 2.15)
    assert f1_score(candidate, [candidate, candidate], synonyms) == 1


def test_a_word_that_may_be_a_verb_or_a_noun_is_read_both_ways(spice):
    chances = spice.chances("a man in a green coat waves at a bus")
    assert chances["man", "wave at", "bus"] > chances["wave", "at", "bus"] > 0


def test_a_long_caption_has_few_readings(spice):
    chances = spice.chances("a man standing on a hill " * 50)
    assert chances
    assert all(0 < chance <= 1 for chance in chances.values())


def test_only_a_long_parse_shows_its_progress(spice, monkeypatch, capsys):
    monkeypatch.setattr("captionbench.scoring.spice.scorer.LETTERS_WORTH_A_BAR", 30)
    spice.parse(["a purple otter"])
    assert not capsys.readouterr().err
    spice.parse(["a purple otter", "a green otter on a log", "an otter under a bridge"])
    assert "parse for SPICE: 100%" in capsys.readouterr().err


def test_references_are_joined_and_empty_captions_score_zero(spice):
    references = [["a red bus", "a big bus"], ["a dog"], [""], []]
    joined, *empty = spice.score(references, ["a big red bus", "", "", "a dog"])
    assert joined > 0.9
    assert empty == [0, 0, 0]
    assert spice.score([], []) == []


def test_any_words_give_a_score_that_ignores_the_other_images(spice):
    vocabulary = sorted({word for caption, _ in CASES.values() for word in caption.split()})
    vocabulary += ["-lrb-", "1\u00a01/2", "犬", "close up", "side by side", "to", "has", "#"] * 3
    rng = random.Random(0)
    captions = [" ".join(rng.choices(vocabulary, k=rng.randrange(14))) for _ in range(300)]
    references = [rng.sample(captions, 3) for _ in captions]

    scores = spice.score(references, captions)

    assert all(0 <= score <= 1 for score in scores)
    assert spice.score([[caption] for caption in captions], captions) == [
        float(bool(spice.chances(caption))) for caption in captions
    ]
    alone = SpacySpice()
    for image in range(40):
        assert alone.score([references[image][::-1]], [captions[image]]) == [scores[image]]


def test_asking_for_the_version_imports_nothing_slow():
    code = (
        "import sys; from captionbench.scoring.tools import parser_version; parser_version(); "
        "sys.exit(any(name in sys.modules for name in ('numpy', 'spacy', 'torch')))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_model_gives_the_remedy(monkeypatch):
    for module in (model, tools):
        monkeypatch.setattr(module, "SPACY_MODEL", "en_not_installed")
    assert parser_version() is None
    with pytest.raises(UserError, match="spacy download en_not_installed"):
        SpacySpice()


@pytest.fixture(scope="module")
def held_out(spice, shared, java):
    """Our scores and the official ones, on the half that the rules were not developed on."""

    def read(name):
        return json.loads((shared / "scoring-reference" / name).read_text(encoding="utf-8"))

    official = {
        row["image_id"]: row["scores"]["All"]["f"] for row in read("spice-official-detailed.json")
    }
    images = sorted(official)[1::2]
    rows = read("results.json") + read("references.json")["annotations"]
    captions = defaultdict(list)  # the candidate, then the references
    tokenized = PtbTokenizer(java).tokenize([row["caption"] for row in rows])
    for row, caption in zip(rows, tokenized, strict=True):
        captions[row["image_id"]].append(caption)
    ours = spice.score([captions[i][1:] for i in images], [captions[i][0] for i in images])
    return ours, [official[image] for image in images]


def test_held_out_mean_is_within_five_percent_of_official(held_out):
    ours, official = held_out
    assert fmean(ours) == pytest.approx(fmean(official), rel=0.05)


def test_held_out_correlation_reaches_the_goal(held_out):
    assert correlation(*held_out) >= 0.94
