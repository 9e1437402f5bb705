"""A JVM that misbehaves. The real jar is in test_scorer.py, whose tests share its start."""

from contextlib import closing

import pytest

from captionbench import Captions, UserError
from captionbench.scoring.meteor import Meteor

# More than a pipe holds, so that writing blocks unless the JVM reads.
MANY = [["a dog " * 50]] * 1000, ["a dog"] * 1000


def counted(meteor, references, candidates):
    ids = range(len(candidates))
    return meteor.statistics(Captions(ids, references, candidates, references, candidates))


@pytest.mark.parametrize(
    ("source", "timeout_s", "message"),
    [
        ("sys.exit('OutOfMemoryError')", 30, "stopped before it answered.*OutOfMemoryError"),
        ("time.sleep(60)", 0.2, "no answer in 0.2 s"),
        ("print('Error: bad line', flush=True); time.sleep(60)", 30, "Error: bad line"),
    ],
)
def test_a_failed_jvm_is_an_error_and_is_not_asked_again(fake_program, source, timeout_s, message):
    with closing(Meteor(fake_program(source), timeout_s)) as meteor:
        with pytest.raises(UserError, match=message):
            counted(meteor, *MANY)
        with pytest.raises(UserError, match="no longer running"):
            counted(meteor, *MANY)


def test_a_java_that_cannot_start_is_an_error(tmp_path):
    with pytest.raises(UserError, match="could not start"):
        Meteor(tmp_path / "java")


def test_chatter_does_not_block_and_separators_do_not_split(fake_program):
    counts_separators = """
sys.stderr.write("x" * 1_000_000)
print(*[sys.stdin.readline().count("|||")] * 23, flush=True)
"""
    with closing(Meteor(fake_program(counts_separators), timeout_s=30)) as meteor:
        assert counted(meteor, [["a ||| b\nc"]], ["d |||||| e"]).tolist() == [[2] * 23]
