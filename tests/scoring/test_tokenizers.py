import json
import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionbench import UserError
from captionbench.scoring.tokenizers import PtbTokenizer, StandInTokenizer

ENGLISH = {
    "A man's dog doesn't sit.": "a man 's dog does n't sit",
    'A "STOP" sign (red), at 10:30!': "a stop sign -lrb- red -rrb- at 10:30",
    "A t-shirt & 1,000 U.S. flags -- cannot move...": "a t-shirt & 1,000 u.s. flags can not move",
    "": "",
    "IN A CAFÉ": "in a café",
    "... ?": "",
    "Wow!!": "wow !!",
}


def test_ptb_keeps_the_published_quirks_under_a_turkish_locale(java, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=tr -Dfile.encoding=ISO-8859-9")
    expected = {"1 1/2 pies": "1\xa01/2 pies", **ENGLISH}
    assert PtbTokenizer(java).tokenize(list(expected)) == list(expected.values())


def test_ptb_keeps_every_caption_on_its_own_line(java):
    pieces = [
        *"\n\r\x0b\x0c\x1c\x85\u2028\u2029\x00\x1a\ufeff\ud800😀<>\"'.",
        "|||",
        "<a b='",
        "1/2",
    ]
    rng = random.Random(0)
    captions = [f"w{n}w {''.join(rng.choices(pieces, k=5))} dog" for n in range(500)]
    tokenized = PtbTokenizer(java).tokenize(captions)
    assert [line.split()[0] for line in tokenized] == [f"w{n}w" for n in range(500)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("print('a'); sys.exit('Error: out of memory')", "status 1.*out of memory"),
        ("print('a\\nb')", "2 lines for 1 captions"),
    ],
)
def test_a_failed_ptb_run_is_an_error_not_a_caption(fake_program, source, message):
    with pytest.raises(UserError, match=message):
        PtbTokenizer(fake_program(source)).tokenize(["a"])


def test_a_hung_ptb_run_times_out(fake_program):
    with pytest.raises(UserError, match="did not finish"):
        PtbTokenizer(fake_program("time.sleep(60)"), timeout_s=0.2).tokenize(["a"])


def test_stand_in_gives_ptb_tokens_on_english():
    assert StandInTokenizer().tokenize(list(ENGLISH)) == list(ENGLISH.values())


def test_stand_in_agrees_with_ptb_on_real_captions(java, shared):
    content = json.loads((shared / "formats/coco_captions_val2017.json").read_bytes())
    captions = [annotation["caption"] for annotation in content["annotations"][:5000]]
    ours, theirs = StandInTokenizer().tokenize(captions), PtbTokenizer(java).tokenize(captions)
    assert sum(a != b for a, b in zip(ours, theirs, strict=True)) <= 10


@pytest.mark.parametrize("text", ["कुत्ता दौड़ता है", "สุนัขวิ่ง", "كَلْب يجري", "ශ්\u200dරී", "一只狗"])
def test_stand_in_keeps_words_of_other_scripts_whole(text):
    assert StandInTokenizer().tokenize([f"{text}."]) == [text]


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_stand_in_loses_no_letter_or_mark(text):
    def letters(string):
        return [char for char in string if unicodedata.category(char)[0] in "LM"]

    text = text.translate(dict.fromkeys(map(ord, "()[]{}")))
    [tokenized] = StandInTokenizer().tokenize([text])
    assert letters(tokenized) == letters(text.lower())
    assert tokenized == " ".join(tokenized.split())
