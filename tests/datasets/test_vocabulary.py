import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench import UserError
from captionbench.datasets.vocabulary import (
    END,
    UNK,
    build_vocabulary,
    read_vocabulary,
    write_vocabulary,
)
from captionbench.datasets.words import split_words


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("A Dog, running (fast)!", "a dog running fast"),
        ("The man’s T-shirt doesn't fit - at all", "the man 's t-shirt doesn't fit at all"),
        ("A man 's 2.5 m pole .", "a man 's 2.5 m pole"),
        ("Cafe\u0301 très Größe", "café très größe"),
        ("একটি কুকুর ঘাসে দৌড়াচ্ছে।", "একটি কুকুর ঘাসে দৌড়াচ্ছে"),
        ("एक कुत्ता घास में है।", "एक कुत्ता घास में है"),
        ("كَلْب يركض، بسرعة", "كَلْب يركض بسرعة"),
        ("一只 狗。Собака", "一只 狗 собака"),
        ("<unk> <end>", "unk end"),
    ],
)
def test_words_keep_the_letters_of_every_script(caption, words):
    assert split_words(caption) == words.split()


@given(st.text(st.characters(categories=["Ll", "Lo", "Mn", "Mc", "Nd", "Po", "Zs"])))
def test_a_caption_of_known_words_survives_the_round_trip(text):
    caption = f"a {text}"
    vocabulary = build_vocabulary([caption], tokenizer="words")
    numbers = vocabulary.encode(caption)
    assert UNK not in numbers
    assert split_words(vocabulary.decode(numbers)) == split_words(caption)


def test_rare_words_are_unknown_and_a_cut_caption_does_not_end():
    vocabulary = build_vocabulary(["a dog", "a dog", "a cat"], min_count=2, max_words=3)
    assert vocabulary.words[4:] == ("a", "dog")
    assert vocabulary.encode("A cat, dog.") == [4, UNK, 5, END]
    assert vocabulary.encode("a dog a dog") == [4, 5, 4]


def test_the_limits_follow_from_the_data():
    assert build_vocabulary(["word " * 60] * 10).max_words == 60
    assert build_vocabulary(["a dog runs"] * 999 + ["word " * 60]).max_words == 3
    rare = ["a yak"] * 4
    assert "yak" in build_vocabulary(["a dog"] * 100 + rare).words
    assert "yak" not in build_vocabulary(["a dog"] * 10_000 + rare).words


def test_a_threshold_that_leaves_no_word_is_an_error():
    with pytest.raises(UserError, match=r"data\.min_word_count"):
        build_vocabulary(["a dog"], min_count=2)


def test_the_file_round_trips_and_a_newer_version_is_refused(tmp_path):
    path, vocabulary = tmp_path / "vocabulary.json", build_vocabulary(["un café", "কুকুর"])
    write_vocabulary(path, vocabulary)
    assert read_vocabulary(path) == vocabulary
    path.write_text(path.read_text("utf-8").replace('"version": 2', '"version": 3'), "utf-8")
    with pytest.raises(UserError, match=r"version 3.*Upgrade"):
        read_vocabulary(path)


def test_letters_only_deletes_all_else_and_is_kept_with_the_vocabulary(tmp_path):
    caption = "2 dogs,the man 's T-shirt isn't No.1: café, কুকুর"
    vocabulary = build_vocabulary([caption], letters_only=True)
    write_vocabulary(tmp_path / "vocabulary.json", vocabulary)
    words = read_vocabulary(tmp_path / "vocabulary.json").encode(caption)
    assert vocabulary.decode(words) == "dogs the mans tshirt isnt no café কুকুর"
