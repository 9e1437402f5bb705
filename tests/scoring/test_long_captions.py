"""CIDEr-long, on paragraphs for which the better system is known."""

import pytest

import captionbench as cb
from benchmarks.long_captions import known_answer
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.contract import Sampled
from captionbench.training.self_critical import Reward
from data_folders import as_csv, write_files, write_photos


def test_a_true_but_shorter_caption_beats_an_unrelated_one():
    references, systems = known_answer(sentences=10, photos=100)
    found = cb.compare(references, systems, metrics="cider", tokenizer="words")
    true, unrelated = (found["systems"][name] for name in ("true", "unrelated"))
    assert true["cider"]["score"] < unrelated["cider"]["score"] / 10
    assert true["cider_long"]["score"] > 1.5 * unrelated["cider_long"]["score"]
    assert (found["measure"], found["verdict"]["worse"]) == ("cider_long", ["unrelated"])


def test_the_reward_prefers_it_too():
    references, systems = known_answer(sentences=10, photos=100)
    vocabulary = build_vocabulary(texts[0] for texts in references.values())
    samples = [
        [
            Sampled(tokens=[], text=own[image], words=None, has_ended=True)
            for own in systems.values()
        ]
        for image in references
    ]
    rewards = Reward(references.values(), vocabulary, length_bonus=0.05)(range(100), samples)
    assert (rewards[:, 0] > rewards[:, 1]).mean() > 0.95


def test_short_captions_have_only_the_standard_cider():
    references, systems = known_answer(sentences=2, photos=20)
    found = cb.compare(references, systems, metrics="cider", tokenizer="words")
    assert (found["measure"], list(found["systems"]["true"])) == ("cider", ["cider"])


def test_a_run_chooses_by_it_and_names_it(tmp_path):
    references, systems = known_answer(sentences=10, photos=60)
    write_photos(tmp_path / "photos", references)
    files = {
        f"{name}.csv": as_csv([("image", "caption"), *own.items()]) for name, own in systems.items()
    }
    files["photos/captions.csv"] = as_csv(
        [("image", "caption"), *((i, t) for i, (t,) in references.items())]
    )
    write_files(tmp_path, files)
    results = cb.run(
        tmp_path / "photos",
        [],
        [],
        out=tmp_path / "out",
        variants={name: {"captions": tmp_path / f"{name}.csv"} for name in reversed(systems)},
        data={"folds": 2, "tokenizer": "words"},
        score={"metrics": "cider"},
    )
    assert results.text.splitlines()[2] == "Use true."
    assert "CIDEr-long decides" in results.text
    table = results.table.set_index("encoder")
    assert table["cider"].idxmax() == "unrelated"
    assert table["val_cider"]["true"] == pytest.approx(table["cider_long"]["true"], rel=0.2)
