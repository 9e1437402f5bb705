import pytest

from captionbench.scoring.api import summary_of
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.tools import Tools, parser_version

pytestmark = pytest.mark.skipif(not parser_version(), reason="needs the spaCy model")
REFERENCES = [
    "Two boys sit on a sofa with their dogs.",
    "A boy in a tee-shirt holds a tennis ball.",
]
MADE_UP = {
    "a boy is holding a ball": [],
    "a dog is lying on a couch": [],  # a plural, and a synonym
    "a group of people standing in front of a sofa": [],  # a wider word, and no things
    "a child in a shirt": [],
    "a girl is holding a frisbee": ["girl", "frisbee"],
    "a dog with a frisbee next to a building": ["frisbee", "building"],
    "": [],
}


def test_things_that_no_reference_names_are_counted_and_listed():
    with Scorer(tools=Tools(None, parser_version()), metrics="made_up") as scorer:
        scores = scorer.score(dict.fromkeys(MADE_UP, REFERENCES), {text: text for text in MADE_UP})
    assert scores.findings["made_up"] == list(MADE_UP.values())
    assert scores.corpus == {"made_up": pytest.approx(200 / 7)}
    commonest = summary_of(scores, with_findings=True)["findings"]["made_up"]
    assert list(commonest.items()) == [("frisbee", 2), ("girl", 1), ("building", 1)]
