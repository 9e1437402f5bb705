import pytest

import captionbench as cb
from captionbench.scoring import tools

pytestmark = pytest.mark.skipif(not tools.parser_version(), reason="needs the spaCy model")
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


def test_things_that_no_reference_names_are_counted_and_listed(monkeypatch):
    without_java = tools.Tools(None, tools.parser_version())
    monkeypatch.setattr(tools, "available_tools", lambda: without_java)
    given = dict.fromkeys(MADE_UP, REFERENCES), {text: text for text in MADE_UP}
    scores = cb.score(*given, metrics="made_up", per_image=True)
    each = {text: own["made_up"] for text, own in scores["per_image"].items()}
    assert each == {text: 100 if things else 0 for text, things in MADE_UP.items()}
    assert scores["made_up"] == pytest.approx(200 / 7)
    commonest = scores["findings"]["made_up"]
    assert list(commonest.items()) == [("frisbee", 2), ("girl", 1), ("building", 1)]
