"""BLEU's counts and ROUGE-L, against pycocoevalcap's own code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.rouge.rouge import Rouge

from captionbench.scoring.metrics import Captions
from captionbench.scoring.ngram_metrics import Bleu4, RougeL

WORDS = st.sampled_from(["a", "b", "dog", "犬", "1\u00a01/2"])
TEXTS = st.lists(WORDS, max_size=9).map(" ".join) | st.lists(WORDS, min_size=70).map(" ".join)
IMAGES = st.lists(st.tuples(st.lists(TEXTS, min_size=1, max_size=3), TEXTS), min_size=1, max_size=4)


def captions_of(images):
    references, candidates = zip(*images, strict=True)
    return Captions(range(len(images)), references, candidates, references, candidates)


@given(IMAGES, st.sampled_from([1, 300]))
def test_bleu_counts_what_pycocoevalcap_counts(images, times):
    counts = (cook_test(text, cook_refs(texts), "closest") for texts, text in images)
    due = [[c["testlen"], c["reflen"], *c["guess"], *c["correct"]] for c in counts]
    assert Bleu4().statistics(captions_of(images * times)).tolist() == due * times


@given(IMAGES)
def test_rouge_is_pycocoevalcaps_but_for_an_empty_caption(images):
    due = [Rouge().calc_score([text], texts) if text else 0 for texts, text in images]
    assert RougeL().statistics(captions_of(images)) == pytest.approx(due, abs=1e-12)
