"""The plain answer, and its next step, for models of a known quality."""

import re

import numpy as np
import pytest

from captionbench.experiment.options import as_value
from captionbench.experiment.params import default_values, overridden, parse_params
from captionbench.reporting.answer import answer_of, typical
from captionbench.reporting.rows import Row, short_names
from reports import analysed, near

DATA = {"images": {"train": 800, "val": 100, "test": 100}, "subjects": 1000, "drawn_splits": []}
NO_CLEAR_WINNER = "The model to use is {}, but it is no clear winner."


def seeded(scores, start=0):
    """Four runs of each row."""
    return {
        row: np.array([near(score, start + 10 * place + seed) for seed in range(4)])
        for place, (row, score) in enumerate(scores.items())
    }


def answered(scores, on_test=None, data=None, overrides=(), **more):
    analysis = analysed(seeded(scores), on_test=seeded(scores | (on_test or {}), 500), **more)
    return answer_of(analysis, DATA | (data or {}), overridden(default_values(), overrides), [])


@pytest.mark.parametrize(
    ("scores", "on_test", "headline", "settled"),
    [
        ({"a": 60, "b": 59.9}, {"b": 40}, "Use a with nic.", "It clearly beats every other model"),
        (
            {"a": 60, "b": 40},  # What validation shows is no claim.
            {"b": 61},
            NO_CLEAR_WINNER.format("a with nic"),
            "Not settled: whether it is better than b with nic. The difference could be luck.",
        ),
        (
            {"a": 30, "b": 30, "a attention": 60, "b attention": 59},
            {},
            NO_CLEAR_WINNER.format("a with attention"),
            "Settled: it beats every model with another decoder. Not settled: whether it is better "
            "than b with attention.",
        ),
        (
            {"a": 59, "b": 30, "a attention": 60, "b attention": 30},
            {},
            NO_CLEAR_WINNER.format("a with attention"),
            "Settled: it beats every model with another encoder.",
        ),
        (
            {"a": 30, "b": 59, "a attention": 60, "b attention": 30},
            {},
            NO_CLEAR_WINNER.format("a with attention"),
            "Settled: it beats 2 of the other models. Not settled: whether it is better than b",
        ),
        ({"a": 60}, {}, "Use a with nic.", "No other model was tried."),
    ],
)
def test_it_names_validations_choice_and_claims_only_what_the_test_shows(
    scores, on_test, headline, settled
):
    answer = answered(scores, on_test, sizes={"a": 24, "b": 12})
    assert answer.headline == headline
    assert answer.points[0].startswith(settled)
    words = " ".join([answer.headline, *answer.points, answer.next_step.advice])
    assert not re.search("CIDEr|validation|seed|interval|p [=<]", words)


@pytest.mark.parametrize(
    ("line", "headline", "standing"),
    [
        (41, "Use a with lora.", "It clearly beats {} and"),
        (59, "The best model is a with lora, but it is not fit to use yet.", "above {}, but"),
        (79, "The best model is a with lora, but it is not fit to use.", "It scores below {}."),
    ],
)
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nearest", "copying the caption of the most similar photo"),
        ("untuned", "the pretrained model before tuning"),
    ],
)
def test_a_model_is_fit_only_if_it_beats_what_takes_no_training(
    line, headline, standing, name, words
):
    answer = answered({"a lora": 60}, **{name: near(line, 99)})
    assert answer.headline == headline
    assert standing.format(words) in answer.points[1]


def test_one_run_of_each_row_makes_no_winner():
    answer = answer_of(analysed({"a": near(90, 0), "b": near(40, 1)}), DATA, default_values(), [])
    assert answer.headline == NO_CLEAR_WINNER.format("a with nic")
    assert answer.next_step.changes == {"seeds": [0, 1, 2, 3]}


def test_leaked_photos_have_no_part_in_the_verdict():
    remembered = np.arange(100) < 40
    values = seeded({"a": 60, "b": 50})
    on_test = seeded({"a": 50, "b": 50}, 500)
    on_test["a"] += 3 * remembered
    assert analysed(values, on_test=on_test).verdict.worse
    fair = analysed(values, on_test=on_test, leaked=map(str, range(40)))
    assert fair.verdict.level
    assert (fair.leaked, fair.units, fair.table["cider"][0]) == (40, 60, 170)
    assert fair.table["unleaked_cider"][0] == pytest.approx(
        100 * on_test["a"][:, 40:].mean(), abs=0.01
    )
    for leaked in (map(str, range(91)), ["val 0"]):
        assert analysed(values, on_test=on_test, leaked=leaked).verdict is None


@pytest.mark.parametrize(
    ("scores", "options", "changed"),
    [
        ({"a": 60, "b": 58.5}, {}, ["data.folds"]),
        ({"a": 60, "b": 59.9}, {}, ["compare", "decoders"]),  # Even all photos would be too few.
        ({"a": 60, "b": 59}, {"nearest": near(80, 0)}, ["compare", "decoders"]),
        ({"a": 60, "b": 30}, {}, ["compare", "decoders"]),
        ({"a lora": 60, "b": 30}, {"untuned": near(9, 0)}, []),
        ({"a": 60, "b": 59.9}, {"data": {"images": {"train": 30_000}}}, []),
        ({"a": 60, "b": 57.7}, {"data": {"images": {"train": 30_000}}}, ["seeds"]),
        ({"a": 60, "b": 30}, {"leaked": map(str, range(100))}, ["data.splits"]),
        ({"a": 60, "b": 30}, {"leaked": map(str, range(30))}, ["data.splits"]),
        ({"a": 60, "b": 30}, {"overrides": ["data.limit=100"]}, ["data.limit"]),
        ({"a": 60, "b": 30}, {"overrides": ["extract.weights=random"]}, ["extract.weights"]),
    ],
)
def test_the_next_step_is_the_one_that_helps_and_its_settings_are_valid(scores, options, changed):
    changes = answered(scores, **options).next_step.changes
    assert list(changes) == changed
    parse_params(overridden(default_values(), [f"{k}={as_value(v)}" for k, v in changes.items()]))


def test_names_are_short_unless_two_would_be_alike():
    encoders = ["hf:org/Smol-2.2B", "vit_small.lvd142m", "resnet50.a1_in1k", "resnet50.tv_in1k"]
    assert list(short_names([Row(name, "nic") for name in encoders]).values()) == [
        f"{name} with nic" for name in ["Smol-2.2B", "vit_small", *encoders[2:]]
    ]


def test_typical_captions_are_from_the_middle():
    scores = {str(n): n for n in (8, 0, 3, 5, 4, 9, 1)}
    examples = typical(scores, dict.fromkeys(scores, "word " * 99), {i: [i] for i in scores})
    assert [example.reference for example in examples] == ["3", "4", "5"]
    assert len(examples[0].caption) <= 120
