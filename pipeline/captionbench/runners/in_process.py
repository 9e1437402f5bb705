"""The whole plan in this process, with no git and no DVC."""

import io
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from filelock import FileLock, Timeout
from ruamel.yaml import YAML

from captionbench.captioning.members import Member
from captionbench.core.errors import UserError
from captionbench.core.plugins import plugins_loaded
from captionbench.core.storage import renamed_when_whole, write_text
from captionbench.experiment.best_model import BestModel, best_cell
from captionbench.experiment.layout import PLACE_MARK, RUN_MARK, Layout, is_run_folder
from captionbench.experiment.options import given_twice, with_encoders
from captionbench.experiment.outputs import OF_A_RUN
from captionbench.experiment.params import merged, plugins_of
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.rows import networks_of
from captionbench.experiment.schedule import Countdown
from captionbench.experiment.scoring import Scoring
from captionbench.experiment.stages import Stages, check_outputs
from captionbench.experiment.store import Force
from captionbench.reporting.provenance import PROVENANCE
from captionbench.runners.template import template_text

if TYPE_CHECKING:
    import pandas as pd

    from captionbench.captioning.captioner import Captioner
    from captionbench.reporting.run_record import Scored

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Iterable[Any] | None"
DEFAULT_OUT = "captionbench-run"


@dataclass(frozen=True, eq=False)
class Results:
    """`table` is comparison.csv, `report` the page's path, and `text` the tables as Markdown."""

    table: "pd.DataFrame"
    report: Path
    text: str
    _best: BestModel | None
    _plugins: tuple[str, ...]
    _device: str
    _scored: "Scored | None" = None

    @cached_property
    def best(self) -> "Captioner":
        """Of the single models that were trained, the best on validation."""
        from captionbench.captioning.captioner import load

        if (best := self._best) is None:
            raise UserError(
                "This run trained no model that takes photos, as imported features do not."
            )
        return load(best.folder, best.weights, best.search, self._device, plugins=self._plugins)

    def export(self, out: PathLike, data_licence: str = "") -> Path:
        """Write `best` into a new folder, which `captionbench.load` opens on any machine."""
        from captionbench.experiment.exporting import write_with_card

        with plugins_loaded(self._plugins):
            return write_with_card(out, self.best, self._scored, data_licence)

    def __repr__(self) -> str:
        return f"{self.text}\nThe page to look at is {self.report}."

    def _repr_markdown_(self) -> str:
        from captionbench.reporting.markdown import as_text

        return f"{self.text}\nThe page to look at is {as_text(str(self.report))}."


def run(
    source: Source = None,
    /,
    encoders: str | Iterable[str] | None = None,
    decoders: str | Iterable[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    out: PathLike = DEFAULT_OUT,
    *,
    plugins: PathLike | Iterable[PathLike] = (),
    force: bool = False,
    **sections: Any,
) -> Results:
    """Compare every encoder with every decoder on photos and their captions.

    They are in a folder, a DataFrame, or Hugging Face's `Dataset` or `DatasetDict`.
    `sections` are those of params.yaml, as in `train={"epochs": 4}`, and so are the defaults. Work
    that an earlier run into `out` has done is not done again, unless `force` asks for that.
    """
    changes = {"decoders": decoders, "seeds": seeds, "plugins": plugins or None, **sections}
    if encoders is not None:
        if names := listed(encoders):
            changes = with_encoders(names, changes)
        elif decoders is None or (decoders := listed(decoders)):
            raise UserError("encoders is empty. List at least one, or make decoders empty too.")
    with opened(source, changes, out) as (values, layout):
        write_params_unless_run(values, layout)
        with (
            planned(values, layout, Force(uuid.uuid4().hex) if force else None) as plan,
            random_numbers_restored(),
        ):
            text = walk(plan)
            write_params(values, layout)
            return _results(plan, text)


def default_values() -> dict[str, Any]:
    return YAML(typ="safe").load(template_text("params.yaml"))


@contextmanager
def opened(
    source: Source, changes: Mapping[str, Any], out: PathLike
) -> Iterator[tuple[dict[str, Any], Layout]]:
    """All the parameters, and the folder `out`, which is this call's alone within the block."""
    changes = dict(changes)
    for key in ("decoders", "seeds", "plugins"):
        if (own := changes.pop(key, None)) is not None:
            changes[key] = listed(own)
    data = changes.get("data", {})
    if source is None and (not isinstance(data, Mapping) or hasattr(data, "with_format")):
        source = changes.pop("data")  # which is also the name of a section
    values = merged(default_values(), _plain(changes))
    if not isinstance(values["data"], dict):
        raise UserError("The data is given twice. `data=` takes settings, such as {'limit': 100}.")
    root = Path(out).expanduser().resolve()
    layout = Layout(root, root, Path.cwd())
    if isinstance(source, str | os.PathLike):
        named = str(values["data"]["dir"]) if "dir" in changes.get("data", {}) else None
        if named and layout.resolve(named) != layout.resolve(os.fspath(source)):
            raise given_twice("The data", source, f"data.dir={named}")
        values["data"]["dir"] = os.fspath(source)
    elif source is None and "dir" not in changes.get("data", {}):
        raise UserError("There is no data. Give a folder with photos and captions, or a DataFrame.")
    _claim(layout, layout.resolve(str(values["data"]["dir"])) if _is_path(source) else None)
    try:
        with FileLock(layout.work / "run.lock", timeout=0):
            if not _is_path(source):
                values["data"] |= _as_folder(source, changes.get("data", {}), layout)
            yield values, layout
    except Timeout:
        raise UserError(
            f"Another run is writing to {root}. Wait, or name another folder."
        ) from None


def walk(plan: Plan) -> str:
    """Every stage in turn. The earlier outputs stay until the new ones are whole.

    Returns the tables' text.
    """
    root, unfinished, plan.store.on_work = plan.layout.root, plan.layout.unfinished, Countdown(plan)
    check_outputs(plan)
    _remove_outputs(unfinished)
    with Scoring(plan) as scoring:
        stages = Stages(plan, scoring, unfinished)
        stages.preflight()
        stages.prepare()
        stages.outside()  # first, as a file's faults are quick to find
        for encoder in plan.params.encoders:
            stages.extract(encoder)
            for cell in plan.cells(encoder):
                stages.train(*cell)
                if plan.is_tuned(cell):
                    stages.finetune(*cell)
            stages.score(encoder)
        stages.ensemble()
        text = stages.report()
    check_outputs(plan)  # again, as hours may have passed
    for output in OF_A_RUN:
        output.replace(root, unfinished.root)
    _remove_outputs(unfinished)
    return text


def _remove_outputs(layout: Layout) -> None:
    for output in OF_A_RUN:
        output.remove(layout.root)


def _results(plan: Plan, text: str) -> Results:
    from captionbench.reporting.comparison import read_comparison
    from captionbench.reporting.run_record import scored_in

    layout, params, best = plan.layout, plan.params, None
    if found := best_cell(PROVENANCE.read_json(layout.metrics / "provenance.json")["cells"]):
        cell = Member(*(found[key] for key in Member._fields))
        own = (network.extract for network in networks_of(params.encoders[cell.encoder]))
        weights = next((layout.resolve(one.weights) for one in own if one.weights_on_disk), None)
        # The store's copy, which a later run into the same folder leaves as it is.
        folder = plan.folds[0].model(cell)[0].folder
        best = BestModel(folder, params.caption, weights, found["scores"]["val_cider"])
    table = read_comparison(layout.metrics / "comparison.csv")
    plugins = tuple(map(layout.plugin, params.plugins))
    scored = scored_in(layout.metrics, found) if found else None
    page = layout.metrics / "report.html"
    return Results(table, page, text, best, plugins, params.runtime.device, scored)


def _claim(layout: Layout, data: Path | None) -> None:
    root = layout.root
    if data and root.is_relative_to(data):
        raise UserError(
            f"The output folder {root} would lie inside the data, and its files be taken for "
            "captions. Name another with --out (in Python, out=)."
        )
    ours = (root / name for name in ("params.yaml", "data", "metrics"))
    taken = [root] if root.is_file() else [path for path in ours if path.exists()]
    if taken and not is_run_folder(root):
        raise UserError(
            f"{taken[0]} is not of an earlier run, and this one would write over it. Name a new "
            "folder with --out (in Python, out=)."
        )
    if not taken:
        write_params({}, layout)
    layout.work.mkdir(parents=True, exist_ok=True)


def write_params_unless_run(values: Mapping[str, Any], layout: Layout) -> None:
    """For `captionbench plan`. A finished run's parameters stay with its outputs."""
    if not layout.prepared.exists():
        write_params(values, layout)


def write_params(values: Mapping[str, Any], layout: Layout) -> None:
    text, yaml = io.StringIO(), YAML()
    yaml.dump(dict(values), text)
    start, place = (json.dumps(str(folder)) for folder in (layout.base, layout.root))
    marks = f"{RUN_MARK}{start}\n{PLACE_MARK}{place}\n"
    write_text(layout.root / "params.yaml", marks + text.getvalue())
    for name in plugins_of(values):
        if name.endswith(".py") and (file := layout.resolve(name)).is_file():
            with renamed_when_whole(layout.kept_plugin(name)) as partial:
                shutil.copyfile(file, partial)


def _as_folder(frame: Any, settings: Mapping[str, Any], layout: Layout) -> dict[str, str]:
    from captionbench.datasets.frames import write_frame

    folder, photos = layout.root / "data" / "frame", layout.resolve(str(settings.get("dir", ".")))
    column = write_frame(frame, settings.get("image_column", "auto"), photos, folder)
    return {"dir": str(folder), "image_column": column}


def _is_path(source: object) -> bool:
    return source is None or isinstance(source, str | os.PathLike)


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """As a params.yaml would have them, and a copy of the caller's."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise UserError(
            f"{value!r} cannot be a setting. Give text, numbers, lists and dicts; register a class "
            "or a function first, and give its name."
        )

    return json.loads(json.dumps(values, default=convert))


def random_numbers_restored() -> AbstractContextManager[Any]:
    torch = sys.modules.get("torch")
    return torch.random.fork_rng(devices=[]) if torch else nullcontext()
