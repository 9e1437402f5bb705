"""A study's scores as tables to read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from captionbench.core.settings import dotted
from captionbench.project.studies.definition import Study
from captionbench.reporting.comparison import Cell
from captionbench.reporting.markdown import as_text, bullets, document, markdown_table, section
from captionbench.reporting.phrases import p_value
from captionbench.reporting.rows import Row
from captionbench.reporting.scores import (
    NAME,
    by_size,
    row_label,
    score_table,
)
from captionbench.reporting.table import (
    INTERVAL,
    PARAMS,
    Entries,
    Table,
    estimate,
    millions,
    number,
)
from captionbench.scoring.results import Statistics
from captionbench.scoring.significance import holm, resample_metrics

ON_CONTRASTS = (
    "These pairs were named beforehand, so p is corrected for them alone. Each interval is that of "
    "one difference."
)


def study_markdown(study: Study, scores: pd.DataFrame, notes: Sequence[str]) -> str:
    """`scores` is a comparison with a `beam` column, and any `paper_` columns."""
    notes = list(notes)
    if study.paper:
        notes.append(
            f"In brackets: {as_text(study.paper.source)}. They compare with ours only on that data"
            + (", and their SPICE is the official one." if "spice_spacy" in scores else ".")
        )
    scores = scores.assign(label=list(map(row_label, scores.to_dict("records"))))
    if study.beams:
        headings, table_of = ["label", "decoder"], _beams_table
    elif study.rows == "encoders":
        headings, table_of = ["decoder"], _encoders_table
    else:
        headings, table_of = ["encoder"], _decoders_table
    groups = scores.groupby(headings, sort=False)
    tables = (section(", ".join(names), table_of(rows)) for names, rows in groups)
    return document(f"# {as_text(study.title)}", bullets(notes), *tables)


def _beams_table(rows: pd.DataFrame) -> Table:
    table = _with_published(rows, "none")  # Beams are not tested against each other.
    table = table.beside({NAME: str(beam)} for beam in rows["beam"]).titled({NAME: "Beam"})
    return table.only(*(key for key in table.columns if key != PARAMS))


def _encoders_table(rows: pd.DataFrame) -> Table:
    rows = by_size(rows)
    errors = ({"Top-5 error": number(error, ".2f")} for error in rows["top5_error"])
    table = _with_published(rows, "p").beside(errors)
    return table.only(NAME, PARAMS, "Top-5 error", *table.columns)


def _decoders_table(rows: pd.DataFrame) -> Table:
    names: list[Entries] = [
        {NAME: row_label(figures, "decoder"), PARAMS: millions(figures["decoder_params"])}
        for figures in rows.to_dict("records")
    ]
    return _with_published(rows, "p_decoders").beside(names).titled({NAME: "Decoder"})


def _with_published(rows: pd.DataFrame, test: str) -> Table:
    table = score_table(rows, test=test)
    return table.beside(
        {
            key: replace(entry, published=theirs)
            for key, entry in zip(table.columns, entries, strict=True)
            if pd.notna(theirs := figures.get(f"paper_{key.removesuffix('_spacy')}"))
        }
        for figures, entries in zip(rows.to_dict("records"), table.grid(table.rows), strict=True)
    )


def contrasts_of(
    pairs: Sequence[tuple[str, ...]],
    statistics: Mapping[Cell, Statistics],
    groups: Mapping[str, str],
) -> pd.DataFrame:
    """The lead in CIDEr of each pair's first decoder, on each encoder that has both."""
    runs: dict[Row, list[Statistics]] = {}
    for cell, own in statistics.items():
        runs.setdefault(Row(cell.encoder, cell.decoder), []).append(own)
    cider = resample_metrics(["cider"], runs, groups)["cider"]
    rows = []
    for encoder, (decoder, over) in product(dict.fromkeys(row.encoder for row in runs), pairs):
        if {*(pair := (Row(encoder, decoder), Row(encoder, over)))} <= runs.keys():
            names = {"encoder": encoder, "decoder": decoder, "over": over}
            rows.append({**names, **asdict(cider.gap(*pair)), "p": cider.p_alone(*pair)})
    table = pd.DataFrame(rows)
    return table.assign(p=holm(np.array(table["p"]))).round(4) if rows else table


def contrasts_markdown(contrasts: pd.DataFrame) -> str:
    rows: list[Entries] = [
        {
            "Encoder": row.encoder,
            "Decoder": row.decoder,
            "Against": row.over,
            "Lead in CIDEr": (lead := estimate(row.points, row.low, row.high)),
            INTERVAL: lead.span(),
            "Test": p_value(row.p),
        }
        for row in contrasts.itertuples()
    ]
    return document(section("Contrasts", Table(rows, notes=[ON_CONTRASTS], name_columns=3)))


def notes_on_settings(study: Study, values: Mapping[str, Any]) -> list[str]:
    """What the variants are, and where `values`, the run's parameters, leave the study's recipe."""
    listed = [values["encoder"], *values["compare"], *values["decoders"]]
    notes = [
        f"{as_text(label)}: {_in_words(dotted(variant))}."
        for label, variant in values["variants"].items()
        if label in listed
    ]
    recipe, used = dotted(study.recipe), dotted(values)
    if recipe.get("finetune.decoders") == "all":
        recipe["finetune.decoders"] = values["decoders"]
    if study.beams:
        recipe.pop("caption.beam", None)
    if departures := {key: used.get(key) for key in recipe if used.get(key) != recipe[key]}:
        notes.append(f"Not as in the study's recipe: {_in_words(departures)}.")
    return notes


def _in_words(settings: Mapping[str, Any]) -> str:
    return as_text(", ".join(f"{key}={value}" for key, value in settings.items()))


def examples_markdown(
    photos: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    captions: Mapping[tuple[str, str], Mapping[str, str]],
) -> str:
    """`photos` maps image ids to paths, which are linked, so that no photo enters git.

    `captions` is by encoder and decoder, then by image id.
    """
    parts = ["# Examples"]
    for image, path in photos.items():
        rows = [
            {"Encoder": encoder, "Decoder": decoder, "Caption": by_image[image]}
            for (encoder, decoder), by_image in captions.items()
        ]
        parts += [
            f"## {as_text(image)}",
            f"![]({quote(path)})",
            bullets(f"Reference: {as_text(text)}" for text in references[image]),
            markdown_table(Table(rows, name_columns=3)),
        ]
    return document(*parts)
