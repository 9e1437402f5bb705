"""A study's scores as tables to read."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import pandas as pd

from captionbench.project.studies.definition import Study
from captionbench.reporting.comparison import score_columns
from captionbench.reporting.markdown import (
    TITLES,
    as_text,
    cider_uncertainty,
    markdown_table,
    marked_scores,
    millions,
    row_labels,
    row_title,
)


def study_markdown(study: Study, scores: pd.DataFrame, notes: Sequence[str]) -> str:
    """`scores` is a comparison with a `beam` column, and any `paper_` columns."""
    notes = list(notes)
    if study.paper:
        notes.append(
            f"In brackets: {as_text(study.paper.source)}. They compare with ours only on that data"
            + (", and their SPICE is the official one." if "spice_spacy" in scores else ".")
        )
    scores = scores.assign(label=row_labels(scores))
    if study.beams:
        headings, test = ["label", "decoder"], "none"  # Beams are not tested against each other.
    elif study.rows == "encoders":
        headings, test = ["decoder"], "p"
    else:
        headings, test = ["encoder"], "p_decoders"
    parts = [f"# {as_text(study.title)}", "\n".join(f"- {note}" for note in notes)]
    for names, rows in scores.groupby(headings, sort=False):
        if study.rows == "encoders" and not study.beams:
            rows = rows.sort_values(["encoder_params", "encoder"])
        columns = {**_row_names(study, rows), **_score_cells(rows, test)}
        parts += [f"## {as_text(', '.join(names))}", markdown_table(columns)]
    return "\n\n".join(parts) + "\n"


def notes_on_settings(study: Study, values: Mapping[str, Any]) -> list[str]:
    """What the variants are, and where `values`, the run's parameters, leave the study's recipe."""
    listed = [values["encoder"], *values["compare"], *values["decoders"]]
    notes = [
        f"{as_text(label)}: {_in_words(_by_dotted_key(variant))}."
        for label, variant in values["variants"].items()
        if label in listed
    ]
    recipe, used = _by_dotted_key(study.recipe), _by_dotted_key(values)
    if recipe.get("finetune.decoders") == "all":
        recipe["finetune.decoders"] = values["decoders"]
    if study.beams:
        recipe.pop("caption.beam", None)
    if departures := {key: used.get(key) for key in recipe if used.get(key) != recipe[key]}:
        notes.append(f"Not as in the study's recipe: {_in_words(departures)}.")
    return notes


def _by_dotted_key(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= _by_dotted_key(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def _in_words(settings: Mapping[str, Any]) -> str:
    return as_text(", ".join(f"{key}={value}" for key, value in settings.items()))


def _row_names(study: Study, rows: pd.DataFrame) -> dict[str, list[str]]:
    if study.beams:
        return {"Beam": list(map(str, rows["beam"]))}
    if study.rows == "encoders":
        return {
            row_title(rows): list(map(as_text, rows["label"])),
            "Params (M)": list(map(millions, rows["encoder_params"])),
            "Top-5 error": [
                "" if pd.isna(error) else f"{error:.2f}" for error in rows["top5_error"]
            ],
        }
    return {
        "Decoder": list(map(as_text, row_labels(rows, "decoder"))),
        "Params (M)": list(map(millions, rows["decoder_params"])),
    }


def _score_cells(rows: pd.DataFrame, test: str) -> dict[str, list[str]]:
    columns = {}
    for key in score_columns(rows):
        published = rows.get(f"paper_{key.removesuffix('_spacy')}", [None] * len(rows))
        columns[TITLES[key]] = [
            ours if pd.isna(theirs) else f"{ours} ({theirs:.1f})"
            for ours, theirs in zip(marked_scores(rows, key, test), published, strict=True)
        ]
        columns |= cider_uncertainty(rows) if key == "cider" else {}
    return columns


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
        columns = {
            "Encoder": [as_text(encoder) for encoder, _ in captions],
            "Decoder": [as_text(decoder) for _, decoder in captions],
            "Caption": [as_text(by_image[image]) for by_image in captions.values()],
        }
        parts += [
            f"## {as_text(image)}",
            f"![]({quote(path)})",
            "\n".join(f"- Reference: {as_text(text)}" for text in references[image]),
            markdown_table(columns, text_columns=3),
        ]
    return "\n\n".join(parts) + "\n"
