"""The stages of dvc.yaml. Each takes its steps from the plan, and links their files into place."""

from pathlib import Path
from threading import Thread

from captionbench.captioning.listing import LISTING_FILE, write_listing
from captionbench.captioning.members import ENSEMBLE, Member
from captionbench.core.errors import warn
from captionbench.core.storage import link_or_copy, read_json_if_whole, write_json
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.adoption import adopt
from captionbench.experiment.inputs import FEATURES_FILE, SPEED_FILE
from captionbench.experiment.layout import features_file, lines_folder, model_folder, result_folder
from captionbench.experiment.making import CURVE_FILE, REMARKS_FILE, SECOND_CURVE_FILE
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
    "report": (),
}


class Stages:
    """`side` is that of a DVC stage, since an encoder may be listed on both."""

    def __init__(self, plan: Plan, scoring: Scoring, side: Path | None = None) -> None:
        self._plan, self._scoring, self._side = plan, scoring, side
        self._params, self._layout = plan.params, plan.layout

    def preflight(self) -> None:
        Thread(target=lambda: self._plan.signs.tools).start()  # It waits for a JVM.
        score = self._params.score.located(self._layout.resolve)
        if score.spice == "official":  # so that a missing tool is no surprise hours later
            from captionbench.scoring.official_spice import OfficialSpice

            OfficialSpice(score.corenlp, score.spice_cache)
        adopt(self._plan)
        for name, fingerprint in self._plan.signs.fingerprints().items():
            write_json(self._layout.fingerprint(name), fingerprint)
        if missing_tools := self._plan.signs.tools.warning(score.spice):
            warn(missing_tools)

    def prepare(self) -> None:
        prepared = self._plan.get(self._plan.prepare())
        prepared.link_into(self._layout.prepared)
        summary, *warnings = read_json_if_whole(prepared.folder / REMARKS_FILE)
        print(summary)
        for warning in warnings:
            warn(warning)

    def extract(self, encoder: str) -> None:
        path = self._plan.features(encoder).path
        link_or_copy(path, features_file(self._side_of(encoder), encoder))

    def train(self, encoder: str, decoder: str, seed: int) -> None:
        cell = Member(encoder, decoder, seed)
        self._plan.get(self._plan.train(cell)).link_into(model_folder(self._side_of(encoder), cell))

    def finetune(self, encoder: str, decoder: str, seed: int) -> None:
        cell = Member(encoder, decoder, seed)
        model, features = self._plan.model(cell)
        model.link_into(folder := model_folder(self._side_of(encoder), cell, tuned=True))
        link_or_copy(features.path, folder / FEATURES_FILE)

    def score(self, encoder: str) -> None:
        side = self._side_of(encoder)
        for cell in self._plan.cells(encoder):
            self._plan.get(self._scoring.result(cell)).link_into(result_folder(side, cell))
        self._plan.get(self._scoring.lines()).link_into(lines_folder(side, encoder))

    def ensemble(self) -> None:
        # Or else DVC would warn of an empty folder.
        write_json(self._layout.ensembles / "names.json", list(self._params.ensembles))
        for label, row in self._params.ensembles.items():
            folder, files = self._layout.ensembles / as_path(label), {}
            if row.weights is None:
                self._plan.get(self._scoring.fitting(label)).link_into(folder / "fitted")
            self._plan.get(self._scoring.ensemble(label)).link_into(folder)
            for member in read_json_if_whole(folder / "result.json")["model"]["members"]:
                cell = Member(*map(member.get, Member._fields))
                model = model_folder(self._side_of(cell.encoder), cell, self._plan.is_tuned(cell))
                files[model / MODEL_FILE] = member["weight"]
            write_listing(folder / LISTING_FILE, files)

    def report(self) -> str:
        """Fill metrics/, and return the tables' text."""
        from captionbench.datasets.prepared import read_image_groups
        from captionbench.datasets.summary import SUMMARY
        from captionbench.features.records import read_speed
        from captionbench.reporting.comparison import Cell
        from captionbench.reporting.evidence import Evidence
        from captionbench.reporting.ranking import read_ranking
        from captionbench.reporting.report import write_report
        from captionbench.scoring.lines import read_lines
        from captionbench.scoring.results import read_result

        plan, params, data = self._plan, self._params, self._plan.data
        folders, curves, later_curves = {}, {}, {}
        for cell in plan.cells():
            folders[Cell(*cell)] = plan.get(self._scoring.result(cell)).folder
            trained = plan.get(plan.train(cell))
            curves[Cell(*cell)] = trained.folder / CURVE_FILE
            if plan.is_tuned(cell):
                phase = Cell(cell.encoder, f"{cell.decoder} fine-tuning", cell.seed)
                later_curves[phase] = plan.get(plan.finetune(cell)).folder / CURVE_FILE
            elif SECOND_CURVE_FILE in trained.files:
                phase = Cell(cell.encoder, f"{cell.decoder} self-critical", cell.seed)
                later_curves[phase] = trained.folder / SECOND_CURVE_FILE
        for label in params.ensembles:
            row = Cell(label, ENSEMBLE, params.seeds[0])
            folders[row] = plan.get(self._scoring.ensemble(label)).folder
        timings = {e: plan.features(e).path.with_name(SPEED_FILE) for e in params.encoders}
        ranking = read_ranking(self._layout.home / "metrics")
        evidence = Evidence(
            folders,
            read_lines(plan.get(self._scoring.lines()).folder),
            read_image_groups(data.folder / "groups.json"),
            data.captions(params.score.split),
            data.captions("train"),
            data.vocabulary,
            data.photos,
            {label: speed for label, file in timings.items() if (speed := read_speed(file))},
            ranking if ranking and ranking.data == data.training_digest else None,
        )
        results = {cell: read_result(folder / "result.json") for cell, folder in folders.items()}
        summary = {"dir": params.data.dir, **SUMMARY.read_json(data.folder / "summary.json")}
        metrics = self._layout.metrics
        return write_report(
            metrics, results, curves | later_curves, params.encoder, summary, evidence
        )

    def _side_of(self, encoder: str) -> Path:
        return self._side or self._layout.sides[encoder != self._params.encoder]
