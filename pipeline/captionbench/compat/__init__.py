"""The import paths of earlier releases. Each gives the very module that now has its names."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "attending": "captioning.evaluation",
    "captioning.viewer": "captioning.captioner",
    "datasets.captions": "datasets.prepared",
    "datasets.concerns": "datasets.summary",
    "datasets.groups": "datasets.prepared",
    "datasets.images": "datasets.prepared",
    "decoders.onednn": "decoders.kernels.onednn",
    "decoders.products": "decoders.kernels.products",
    "doctor": "project.doctor",
    "doctor.check": "project.doctor.machine",
    "doctor.machine": "project.doctor.machine",
    "doctor.project": "project.doctor.project",
    "downloads": "project.downloads",
    "downloads.catalogue": "project.downloads.catalogue",
    "downloads.public_data": "project.downloads.public_data",
    "downloads.transfer": "core.transfer",
    "downloads.unpacking": "project.downloads.unpacking",
    "encoders.random_weights": "encoders.loading",
    "ensembles": "captioning",
    "ensembles.ensemble": "captioning.ensemble",
    "ensembles.evaluation": "compat.evaluation",
    "ensembles.fitting": "captioning.ensemble",
    "ensembles.listing": "captioning.listing",
    "ensembles.settings": "captioning.members",
    "errors": "core.errors",
    "evaluation": "compat.evaluation",
    "features.speed": "features.records",
    "finetuning": "training",
    "finetuning.photos": "training.finetuning",
    "finetuning.settings": "training.settings",
    "finetuning.tuned_model": "captioning.own_encoder",
    "finetuning.tuning": "training.finetuning",
    "hardware": "core.hardware",
    "installation": "core.installation",
    "model": "decoders.model",
    "prefetch": "core.prefetch",
    "progress": "core.progress",
    "project.belonging": "compat.stages",
    "project.best_model": "experiment.best_model",
    "project.code": "core.syntax",
    "project.data_folder": "experiment.layout",
    "project.digests": "experiment.signs",
    "project.dvc_project": "experiment.layout",
    "project.fingerprints": "compat.stages",
    "project.folders": "compat.stages",
    "project.params": "experiment.params",
    "project.rows": "experiment.rows",
    "project.template": "runners.template",
    "reporting.measures": "reporting.plots",
    "reporting.page.scores": "reporting.page.tables",
    "result_arrays": "scoring.results",
    "results": "scoring.results",
    "runtime": "core.runtime",
    "scoring.comparing": "scoring.api",
    "scoring.keys": "scoring.registry",
    "scoring.per_image_csv": "scoring.results",
    "scoring.ptb_tokenizer": "scoring.tokenizers",
    "scoring.reference_lines": "scoring.lines",
    "scoring.spice.attachment": "scoring.spice.scene_graph",
    "scoring.standin_tokenizer": "scoring.tokenizers",
    "scoring.stored_lines": "scoring.lines",
    "scoring.unicode_tokenizer": "scoring.tokenizers",
    "search": "decoders.search",
    "search_settings": "decoders.settings",
    "self_critical": "training",
    "self_critical.reward": "training.self_critical",
    "self_critical.sampling": "training.sampling",
    "self_critical.settings": "training.settings",
    "self_critical.training": "training.self_critical",
    "settings": "core.settings",
    "spreading": "runners",
    "spreading.cluster": "runners.cluster",
    "spreading.jobs": "runners.jobs",
    "spreading.pending": "runners.spreading",
    "spreading.running": "runners.spreading",
    "spreading.settings": "runners.jobs",
    "spreadsheets": "core.storage",
    "storage": "core.storage",
    "studies": "project.studies",
    "studies.beam_plot": "project.studies.beam_plot",
    "studies.definition": "project.studies.definition",
    "studies.examples": "project.studies.tables",
    "studies.paper_figures": "project.studies.paper_figures",
    "studies.planning": "project.studies.definition",
    "studies.readiness": "project.readiness",
    "studies.running": "project.studies.running",
    "studies.tables": "project.studies.tables",
    "studies.workspace": "project.studies.running",
    "training.cider": "scoring.cider",
    "training.loss": "training.objective",
    "training.schedules": "training.optimiser",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package == "captionbench" and old in MOVED:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        if any(name.startswith(f"{old}.") for name in MOVED):
            # A package stays an empty one, or its modules would be set on their new parent.
            module.__path__ = []
        else:
            sys.modules[module.__name__] = importlib.import_module(f"captionbench.{MOVED[old]}")
