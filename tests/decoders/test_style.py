import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.style import shortest_rare_repeat, style_of

TRAVELS = [
    "A new bus in New York.",
    "A new tram passes Anna's house in New York.",
    "Two people wave at Anna.",
    "iPhone cases lie on a NASA desk.",
    "A new iPhone.",
    "A new dog.",
]


@pytest.mark.parametrize(
    ("captions", "written", "expected"),
    [
        (TRAVELS, "a new tram in new york", "A new tram in New York."),
        (TRAVELS, "anna's nasa bus", "Anna's NASA bus."),
        (TRAVELS, "iphone cases", "iPhone cases."),
        (TRAVELS, "people wave at two dogs", "People wave at two dogs."),
        (["a dog runs", "a cat sits"], "a dog sits", "a dog sits"),
        (["A dog runs .", "A cat sits ."], "a dog sits", "A dog sits."),
        (["No mass. The heart is normal."] * 2, "no mass. no mass.", "No mass. No mass."),
        (["Ein Hund läuft.", "Über dem Hund."], "über ein hund", "Über ein Hund."),
        (["一只狗在跑。", "一只猫在睡觉。"], "一只猫在跑", "一只猫在跑。"),
        (["Red Leather Bag", "Blue Leather Hat"], "red leather hat", "Red Leather Hat"),
    ],
)
def test_it_writes_as_the_training_captions_do(captions, written, expected):
    assert style_of(captions, build_vocabulary(captions), 0).applied(written) == expected


def test_it_keeps_no_name_that_the_vocabulary_has_dropped():
    assert style_of(TRAVELS, build_vocabulary(TRAVELS, min_count=3), 0).spellings == {}


@given(
    st.lists(st.text("aAbBßİé's .!-1", min_size=1).map("a {}".format), min_size=1, max_size=6),
    st.sampled_from(["ptb", "words", "whitespace"]),
)
def test_it_never_changes_the_words_that_are_scored(captions, tokenizer):
    vocabulary = build_vocabulary(captions, tokenizer=tokenizer)
    style = style_of(captions, vocabulary, 0)
    for caption in captions:
        plain = vocabulary.decode(vocabulary.encode(caption))
        assert style.applied(plain).lower().rstrip(".!") == plain.rstrip(".!")


def test_only_repeats_that_people_avoid_are_blocked():
    story, report = [1, 2, 3, 1, 2, 4], [1, 2, 3, 4, 8, 1, 2, 3, 4, 9]
    assert shortest_rare_repeat([story] * 99 + [report]) == 3
    assert shortest_rare_repeat([story, report]) == 5
