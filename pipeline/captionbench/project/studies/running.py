"""Run a study's grid, once for each beam size, and write what it found."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from captionbench.captioning.members import Member
from captionbench.core.errors import UserError
from captionbench.core.storage import read_json_if_whole, write_text
from captionbench.datasets.prepared import read_captions, read_image_groups, read_images
from captionbench.datasets.subset import shuffled
from captionbench.experiment.layout import Layout, result_folder
from captionbench.experiment.outputs import refuse_strangers, study_output
from captionbench.experiment.params import Params
from captionbench.experiment.path_settings import with_last_names
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.steps.photos import PhotoFiles
from captionbench.experiment.store.restoring import restore
from captionbench.experiment.workbench import Workbench
from captionbench.project.studies.definition import Study
from captionbench.project.studies.paper_figures import beside, read_figures
from captionbench.project.studies.tables import (
    contrasts_markdown,
    contrasts_of,
    examples_markdown,
    notes_on_settings,
    study_markdown,
)
from captionbench.reporting.comparison import Cell, as_csv, build_comparison, read_comparison
from captionbench.reporting.gains import Gain
from captionbench.reporting.markdown import as_text
from captionbench.reporting.notes import ON_UNCERTAINTY, notes_on
from captionbench.reporting.plots import plot_beams
from captionbench.reporting.provenance import PROVENANCE
from captionbench.reporting.rows import ROW, encoder_label
from captionbench.reporting.wording import gain_sentences
from captionbench.runners.in_process import walk
from captionbench.runners.jobs import Workers
from captionbench.scoring.registry import measure_among, metric_class
from captionbench.scoring.results import STATISTICS_FILE, CellResult, read_statistics

OF_ONE_RUN = ("analysis.json", "report.html")


def run_study(
    study: Study,
    values: Mapping[str, Any],
    layout: Layout,
    workers: Workers | None = None,
) -> str:
    """Fill metrics/studies/NAME, and none of the project's outputs. Returns the tables' text."""
    figures = read_figures(study.paper.figures) if study.paper else None
    output = study_output(study.name)
    folder = layout.home / output.folder
    refuse_strangers(layout.home, output)
    layout.root.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(layout.root / "study.lock", timeout=0), planned(values, layout) as first:
            params, runs, tables = first.params, [], []
            restore(Workbench(Layout(layout.home, layout.home), params.runtime))
            if workers:  # Their work is the same for every beam.
                from captionbench.runners.spreading import work_ahead

                work_ahead(values, layout, workers)
            for beam in study.beams or [params.caption.beam]:
                own = replace(params, caption=replace(params.caption, beam=beam))
                walk(Plan(own, Workbench(layout, params.runtime)))
                runs.append(PROVENANCE.read_json(layout.metrics / "provenance.json"))
                tables.append(_table(runs[-1], layout).assign(beam=beam))
            scores = pd.concat(tables, ignore_index=True)
            scores = scores if figures is None else beside(scores, figures)
            with TemporaryDirectory(dir=layout.root) as name:
                scratch = Path(name, output.folder)
                text = _write_outputs(study, values, params, runs, scores, layout, scratch)
                if study.examples:
                    last = dict(map(_as_result, runs[-1]["cells"]))
                    write_text(
                        scratch / "examples.md", _examples(study, params, last, layout, folder)
                    )
                output.replace(layout.home, Path(name))
            return text
    except Timeout:
        raise UserError(f"The study {study.name} is already running. Wait for it.") from None


def _table(run: Mapping[str, Any], layout: Layout) -> pd.DataFrame:
    """Names come from the record, since the CSV's are made safe for spreadsheets."""
    table = build_comparison(dict(map(_as_result, run["cells"])))
    written = read_comparison(layout.metrics / "comparison.csv")
    return table.join(written.drop(columns=table.columns, errors="ignore"))


def _write_outputs(
    study: Study,
    values: Mapping[str, Any],
    params: Params,
    runs: list[dict[str, Any]],
    scores: pd.DataFrame,
    layout: Layout,
    folder: Path,
) -> str:
    results = [dict(map(_as_result, run["cells"])) for run in runs]
    data = runs[0]["data"]
    notes = notes_on([pair for run in results for pair in run.items()], data)
    if not study.beams:
        analysis = read_json_if_whole(layout.metrics / "analysis.json") or {}
        stored, title = analysis.get("gains", ()), metric_class(measure_among(scores)).title
        gains = gain_sentences((Gain(**gain) for gain in stored), scores[ROW], title)
        notes += [ON_UNCERTAINTY, *map(as_text, gains)]
    told = replace(study, recipe=with_last_names(study.recipe, layout))
    notes += notes_on_settings(told, with_last_names(values, layout))
    text = study_markdown(study, scores, notes)

    if study.contrasts and not study.beams:
        folders = _result_folders(params, results[0], layout)
        statistics = {c: read_statistics(own / STATISTICS_FILE) for c, own in folders.items()}
        groups = read_image_groups(layout.prepared / "groups.json")
        if len(contrasts := contrasts_of(study.contrasts, statistics, groups)):
            text += f"\n{contrasts_markdown(contrasts)}"
            write_text(folder / "contrasts.csv", as_csv(contrasts))
    write_text(folder / "study.md", text)
    write_text(folder / "study.csv", as_csv(scores))
    cells = [cell for run in runs for cell in run["cells"]]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": cells})
    if study.beams:
        plot_beams(scores, folder / "beams.png")
    else:
        made = layout.metrics
        for name in (*OF_ONE_RUN, "parameters.png") if len(params.encoders) > 1 else OF_ONE_RUN:
            shutil.copyfile(made / name, folder / name)
        shutil.copytree(made / "paper", folder / "paper")
    return text


def _as_result(stored: Mapping[str, Any]) -> tuple[Cell, CellResult]:
    cell = Cell(*(stored[key] for key in Cell._fields))
    return cell, CellResult(**{field.name: stored[field.name] for field in fields(CellResult)})


def _examples(
    study: Study,
    params: Params,
    results: Mapping[Cell, CellResult],
    layout: Layout,
    folder: Path,
) -> str:
    prepared = layout.prepared
    references = read_captions(prepared / f"{params.score.split}.json")
    root = layout.resolve(params.data.dir)
    paths = PhotoFiles(
        read_images(prepared / "images.json"), root, Workbench(layout, params.runtime).store
    )
    # Copies beside the study's models, since a link to the data would tell where that is.
    copies, photos = layout.root / "examples", {}
    copies.mkdir(exist_ok=True)
    for number, image in enumerate(shuffled(references)[: study.examples], 1):
        copy = shutil.copyfile(paths[image], copies / f"{number}{paths[image].suffix}")
        photos[image] = Path(os.path.relpath(copy, folder)).as_posix()
    captions = {}
    folders = _result_folders(params, results, layout)
    for cell in sorted(folders, key=lambda cell: list(params.decoders).index(cell.decoder)):
        if cell.seed == params.seeds[0]:
            rows = json.loads((folders[cell] / "captions.json").read_text(encoding="utf-8"))
            label = encoder_label(cell.encoder, results[cell].features["weights"])
            captions[label, cell.decoder] = {row["image_id"]: row["caption"] for row in rows}
    return examples_markdown(photos, references, captions)


def _result_folders(
    params: Params, results: Mapping[Cell, CellResult], layout: Layout
) -> dict[Cell, Path]:
    """Of the single models."""

    def side(cell: Cell) -> Path:
        is_listed = cell.seed in params.seeds
        return layout.sides[cell.encoder != params.encoder] if is_listed else layout.follow_up

    return {
        cell: result_folder(side(cell), Member(*cell))
        for cell, result in results.items()
        if cell.row(result).is_trained
    }
