"""The stages of dvc.yaml. Each takes its steps from the plan, and links their files into place."""

from itertools import product
from pathlib import Path
from threading import Thread

from captionbench.captioning.listing import LISTING_FILE, write_listing
from captionbench.captioning.members import Member
from captionbench.core.errors import warn
from captionbench.core.storage import link_or_copy, read_json_if_whole, write_json, write_text
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.adoption import adopt
from captionbench.experiment.inputs import FEATURES_FILE, fold_folder
from captionbench.experiment.layout import (
    Layout,
    features_file,
    lines_folder,
    model_folder,
    nearest_folder,
    result_folder,
)
from captionbench.experiment.making import REMARKS_FILE
from captionbench.experiment.outputs import (
    ENSEMBLES,
    FINGERPRINTS,
    OF_A_RUN,
    OUTSIDE,
    PREPARED,
    refuse_inputs_inside,
    refuse_strangers,
)
from captionbench.experiment.outside import outside_captions
from captionbench.experiment.path_settings import keep_inputs_out_of_git
from captionbench.experiment.places import as_path
from captionbench.experiment.plan import Plan
from captionbench.experiment.scoring import Scoring

# The kinds of step that each stage is for, which are those that forcing it repeats.
KINDS = {
    "preflight": (),
    "prepare": ("prepare",),
    "extract": ("extract",),
    "train": ("train", "self_critical"),
    "finetune": ("finetune", "extract_tuned"),
    "score": ("caption", "metric", "score", "lines"),
    "ensemble": ("weigh", "caption", "metric", "score"),
    "outside": ("outside", "metric", "score"),
    "report": (),
}


def check_outputs(plan: Plan) -> None:
    """Refuse a run that could destroy a file of the user's."""
    inputs = {name: plan.layout.resolve(path) for name, path in plan.params.paths.items()}
    refuse_inputs_inside(plan.layout.root, inputs)
    refuse_strangers(plan.layout.root, *OF_A_RUN)


class Stages:
    """They write into `layout`. `side` is that of a DVC stage, since an encoder may be on both."""

    def __init__(
        self, plan: Plan, scoring: Scoring, layout: Layout, side: Path | None = None
    ) -> None:
        self._plan, self._scoring, self._side = plan, scoring, side
        self._params, self._layout = plan.params, layout

    def preflight(self) -> None:
        Thread(target=lambda: self._plan.signs.tools).start()  # It waits for a JVM.
        score = self._params.score.located(self._layout.resolve)
        if "spice" in score.keys:  # so that a missing tool is no surprise hours later
            from captionbench.scoring.official_spice import OfficialSpice

            OfficialSpice(score.corenlp, score.spice_cache)
        keep_inputs_out_of_git(self._params.given, self._plan.layout)
        adopt(self._plan)
        for side, encoder in product(self._layout.sides, self._params.idle_encoders):
            (side / "models" / as_path(encoder)).mkdir(
                parents=True, exist_ok=True
            )  # DVC asks for it.
        fingerprints = self._plan.signs.fingerprints()
        FINGERPRINTS.remove(self._layout.root)
        for name, fingerprint in fingerprints.items():
            write_json(self._layout.fingerprint(name), fingerprint)
        if missing_tools := self._plan.signs.tools.warning(score.spice, score.keys):
            warn(missing_tools)

    def prepare(self) -> None:
        prepared = self._plan.get(self._plan.prepare())
        PREPARED.remove(self._layout.root)
        prepared.link_into(self._layout.prepared)
        summary, *warnings = read_json_if_whole(prepared.folder / REMARKS_FILE)
        print(summary)
        for warning in warnings:
            warn(warning)

    def extract(self, encoder: str) -> None:
        file = features_file(self._side_of(encoder), encoder)
        if encoder in self._params.idle_encoders:
            write_text(file, "There are no features, as the table has no decoders.\n")
        else:
            link_or_copy(self._plan.features(encoder).path, file)

    def train(self, encoder: str, decoder: str, seed: int) -> None:
        cell = Member(encoder, decoder, seed)
        for fold, folder in self._model_folders(cell):
            fold.get(fold.train(cell)).link_into(folder)

    def finetune(self, encoder: str, decoder: str, seed: int) -> None:
        cell = Member(encoder, decoder, seed)
        for fold, folder in self._model_folders(cell, tuned=True):
            model, features = fold.model(cell)
            model.link_into(folder)
            link_or_copy(features.path, folder / FEATURES_FILE)

    def score(self, encoder: str) -> None:
        side = self._side_of(encoder)
        for cell in self._plan.cells(encoder):
            self._plan.get(self._scoring.result(cell)).link_into(result_folder(side, cell))
        self._plan.get(self._scoring.lines()).link_into(lines_folder(side, encoder))
        if encoder in self._params.encoders:
            self._plan.get(self._scoring.nearest(encoder)).link_into(nearest_folder(side, encoder))

    def outside(self) -> None:
        OUTSIDE.remove(self._layout.root)
        write_json(self._layout.outside / "names.json", list(self._params.outside))
        for label, row in self._params.outside.items():
            for run in range(row.runs):
                folder = self._layout.outside / as_path(label) / f"seed{run}"
                self._plan.get(self._scoring.outside(label, run)).link_into(folder)
                captions = outside_captions(self._plan, label, run)
                self._plan.get(captions).link_into(folder / "written")

    def ensemble(self) -> None:
        ENSEMBLES.remove(self._layout.root)
        # Or else DVC would warn of an empty folder.
        write_json(self._layout.ensembles / "names.json", list(self._params.ensembles))
        for label, row in self._params.ensembles.items():
            folder, files = self._layout.ensembles / as_path(label), {}
            if row.weights is None:
                fitting = self._scoring.fitting(self._plan.folds[0], label)
                self._plan.get(fitting).link_into(folder / "fitted")
            self._plan.get(self._scoring.ensemble(label)).link_into(folder)
            for member in read_json_if_whole(folder / "result.json")["model"]["members"]:
                cell = Member(*map(member.get, Member._fields))
                model = model_folder(self._side_of(cell.encoder), cell, self._plan.is_tuned(cell))
                files[model / MODEL_FILE] = member["weight"]
            write_listing(folder / LISTING_FILE, files)

    def report(self) -> str:
        """Fill metrics/, and return the tables' text."""
        from captionbench.experiment.gathering import write_metrics

        return write_metrics(self._plan, self._scoring, self._layout.metrics)

    def _model_folders(self, cell: Member, tuned: bool = False) -> list[tuple[Plan, Path]]:
        """The first fold's model is the cell's own, and the others lie in folders inside it."""
        first = model_folder(self._side_of(cell.encoder), cell, tuned)
        folds = enumerate(self._plan.folds)
        return [(fold, fold_folder(first, number) if number else first) for number, fold in folds]

    def _side_of(self, encoder: str) -> Path:
        return self._side or self._layout.sides[encoder != self._params.encoder]
