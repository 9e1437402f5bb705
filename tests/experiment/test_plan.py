"""A kind of step that the library does not know needs nothing but its own class."""

from dataclasses import dataclass

import captionbench as cb
from captionbench.experiment.forecast import schedule_of
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import default_values, merged
from captionbench.experiment.plan import Task, planned
from captionbench.experiment.preflight import fingerprints
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.prepare import Prepare
from captionbench.experiment.store.cleaning import clean_store


@dataclass(eq=False)
class CountWords(PlanStep):
    kind = "count_words"

    prepare: Prepare
    least: int

    def read_settings(self):
        return {"least": self.least}

    def inputs(self, settings):
        return {"captions": self.prepare.data.training_digest, **settings}

    def make(self, folder, progress):
        (folder / "count").write_text(str(max(self.least, len(self.prepare.data.vocabulary))))

    def seconds(self):
        return 40


def test_a_new_kind_of_step_is_foreseen_fingerprinted_stored_and_cleaned(tmp_path):
    cb.write_demo(tmp_path / "photos", {"train": 4, "val": 2, "test": 2})
    values = merged(default_values(), {"data": {"dir": "photos"}, "score": {"metrics": "cider"}})
    with planned(values, Layout(tmp_path, tmp_path)) as plan:

        def foreseen(least):
            step = CountWords(plan.bench, "words", plan.prepare, least)
            plan.tasks = [Task("train", name="words", fingerprint="words", before=[step])]
            return [(task["why"], task["seconds"]) for task in schedule_of(plan)]

        assert foreseen(1000) == [("it is new", 42)]
        before = fingerprints(plan)["words"]
        plan.tasks[0].do()
        (file,) = tmp_path.glob("data/store/count_words/*/count")
        assert (file.read_text(), foreseen(1000)) == ("1000", [])
        assert foreseen(2) == [("least is 2 (was 1000)", 42)]
        assert fingerprints(plan)["words"] != before
        clean_store(plan.bench, dry_run=False)
        assert not file.exists()
