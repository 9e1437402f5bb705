"""Which paraphrases METEOR loads, and a JVM that misbehaves. test_scorer.py has the real table."""

import gzip
import subprocess
import tempfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench import Captions, UserError
from captionbench.scoring import meteor, paraphrases
from captionbench.scoring.meteor_process import MeteorProcess
from captionbench.scoring.paraphrases import pieces_of, write_pairs_for
from captionbench.scoring.totals import score_of

# More than a pipe holds, so that writing blocks unless the JVM reads.
MANY = [["a dog " * 50]] * 1000, ["a dog"] * 1000
PAIRS = [("a red bus", "some zork"), ("frob nitz", "café cat"), ("dog runs", "quux")]


def written(table, pairs):
    table.write_bytes(gzip.compress("".join(f"0.5\n{a}\n{b}\n" for a, b in pairs).encode()))
    return table


def chosen_for(references, pairs, folder):
    table, target = written(folder / "all.gz", pairs), folder / "chosen.gz"
    write_pairs_for(map(pieces_of, references), table, target)
    lines = gzip.decompress(target.read_bytes()).decode().splitlines()
    return list(zip(lines[1::3], lines[2::3], strict=True))


@pytest.mark.parametrize("block_bytes", [1, 7, 20, 1000])
def test_the_pairs_with_a_phrase_of_a_reference_are_chosen(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(paraphrases, "BLOCK_BYTES", block_bytes)
    assert chosen_for(["The Café-cat", "in a red bus."], PAIRS, tmp_path) == PAIRS[:2]
    assert chosen_for(["a red dog", "runs to the bus", "05"], PAIRS, tmp_path) == []


@given(st.lists(st.text("ab1é'.", min_size=1, max_size=12), min_size=1, max_size=9), st.data())
def test_no_phrase_of_a_reference_is_lost(tmp_path_factory, words, data):
    first = data.draw(st.integers(0, len(words) - 1))
    phrase = " ".join(words[first : data.draw(st.integers(first + 1, len(words)))])
    pairs = [(phrase, "x"), ("y", phrase)]
    reference = data.draw(st.sampled_from(" -/")).join(words).upper()
    assert chosen_for([reference], pairs, tmp_path_factory.getbasetemp()) == pairs


def test_other_references_get_all_paraphrases_and_no_file_is_left(java, tmp_path, monkeypatch):
    table, started, popen = written(tmp_path / "all.gz", PAIRS), [], subprocess.Popen
    monkeypatch.setattr(meteor, "jar_path", lambda name: table)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        subprocess, "Popen", lambda command, **kw: started.append(command) or popen(command, **kw)
    )
    with closing(meteor.Meteor(java)) as metric:

        def is_matched(candidate, *references):
            captions = Captions([1], [references], [candidate], [references], [candidate])
            return score_of("meteor", metric.statistics(captions))[0] > 0

        assert is_matched("some zork", "a red bus", "a tree")
        assert not is_matched("quux", "a red bus")
        assert len(started) == 1
        assert is_matched("quux", "dog runs")
        assert is_matched("frob nitz", "café cat")
        assert [command[-1] == str(table) for command in started] == [False, True]
    assert list(tmp_path.iterdir()) == [table]


@pytest.mark.parametrize(
    ("source", "timeout_s", "message"),
    [
        ("sys.exit('OutOfMemoryError')", 30, "stopped before it answered.*OutOfMemoryError"),
        ("time.sleep(60)", 0.2, "no answer in 0.2 s"),
        ("print('Error: bad line', flush=True); time.sleep(60)", 30, "Error: bad line"),
    ],
)
def test_a_failed_jvm_is_an_error_and_is_not_asked_again(fake_program, source, timeout_s, message):
    with closing(MeteorProcess(fake_program(source), "table", timeout_s=timeout_s)) as process:
        with pytest.raises(UserError, match=message):
            process.counts(*MANY)
        with pytest.raises(UserError, match="no longer running"):
            process.counts(*MANY)


def test_a_java_that_cannot_start_is_an_error(tmp_path):
    with pytest.raises(UserError, match="could not start"):
        MeteorProcess(tmp_path / "java", "table")


def test_chatter_does_not_block_and_separators_do_not_split(fake_program):
    counts_separators = """
sys.stderr.write("x" * 1_000_000)
print(sys.stdin.readline().count("|||"), flush=True)
"""
    with closing(MeteorProcess(fake_program(counts_separators), "table", timeout_s=30)) as process:
        assert process.counts([["a ||| b\nc"]], ["d |||||| e"]) == ["2"]
