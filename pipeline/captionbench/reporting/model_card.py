"""The README of an exported captioner: what it is, how it scored, and whose terms apply."""

from collections.abc import Mapping, Sequence
from typing import Any

from captionbench import __version__
from captionbench.datasets.leaks import caption_leak, leaked_in
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import DECODERS, LORA
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.origins import BETWEEN_PARTS, saw_web_pairs, stated_licence
from captionbench.encoders.registry import EXTRAS, check_encoder, source_module
from captionbench.features.back_end import rounds_as_openvino
from captionbench.features.records import parts_of
from captionbench.reporting import tuned_card
from captionbench.reporting.choice import row_of_cell
from captionbench.reporting.comparison import score_columns
from captionbench.reporting.markdown import as_text, bullets, document, markdown_table
from captionbench.reporting.notes import ON_MADE_UP, data_title, scored_images
from captionbench.reporting.phrases import and_list, interval
from captionbench.reporting.run_record import Scored
from captionbench.reporting.scores import on_arrows, titles_of
from captionbench.reporting.table import Entry, Table, millions, number
from captionbench.scoring.registry import measure_among
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST

# As Hugging Face's hub reads it.
FRONT_MATTER = "---\nlibrary_name: captionbench\npipeline_tag: image-to-text\n---"
FLOORS = {
    "constant": "one constant caption",
    "nearest": "copying the caption of the nearest training photo",
    "untuned": "the model before tuning",
}
ON_THE_FINAL_MODEL = (
    "This model was then trained in the same way on all the photos. None is left to test it on, so "
    "its scores are an estimate from those models. For a photo that it has learnt from, it may "
    "just repeat the caption."
)
SHARES_LEFT_OUT = (0.1, 0.25, 0.5, 0.75, 0.9)
ON_CONFIDENCE = (
    "A caption's confidence estimates the share of its telling words that a person's captions of "
    "the photo would have too. It falls to 0 for a photo unlike the training photos. This is what "
    "`captionbench caption --min-confidence` keeps of {photos:,} validation photos, with the "
    "default search:"
)
NOT_CALIBRATED = (
    "This model is of an earlier release, so its confidence is only its own mean probability for "
    "a word, and is not calibrated. Train it again to have one that is."
)
LIMITS = (
    "It knows only the words and the kinds of photo that it was trained on, and repeats any bias "
    "in their captions. It may name things that are not in a photo."
)


def model_card(
    name: str,
    models: Sequence[CaptionModel],
    shares: Sequence[float],
    search: CaptionSettings,
    scored: Scored | None,
    data_licence: str,
) -> str:
    is_tuned = models[0].name == LORA
    return document(
        tuned_card.front_matter(models[0]) if is_tuned else FRONT_MATTER,
        f"# {as_text(name)}",
        f"An image captioner, exported by captionbench {__version__}. "
        + (tuned_card.LIMITS if is_tuned else LIMITS),
        *_use(models),
        *(tuned_card.use_with_transformers(models[0]) if is_tuned else ()),
        *_model(models, shares, search),
        "## Scores",
        *(_scores(models, scored) if scored else ["None were found for this very model."]),
        *_confidence(max(zip(models, shares, strict=True), key=lambda pair: pair[1])[0]),
        "## Data",
        _data(scored) if scored else "The record of its training data was not found.",
        "## Licences",
        bullets(_licences(models, data_licence)),
    )


def plugins_needed(models: Sequence[CaptionModel]) -> list[str]:
    """In words. Their code is not exported, since loading a folder must run none."""
    needed = [f"the decoder {model.name}" for model in models if DECODERS[model.name].plugin]
    needed += (f"the encoder {one['encoder']}" for one in _networks(models) if "plugin" in one)
    return list(dict.fromkeys(needed))


def _networks(models: Sequence[CaptionModel]) -> list[Mapping[str, Any]]:
    return [part for model in models for part in parts_of(model.feature_record)]


def _use(models: Sequence[CaptionModel]) -> list[str]:
    extras = [name for key, name in EXTRAS.items() if any(key in n for n in _networks(models))]
    if any(map(rounds_as_openvino, _networks(models))):
        extras.append("openvino")
    package = f"captionbench[{','.join(extras)}]" if extras else "captionbench"
    needs = f"It needs the package `{package}`, and no network."
    if plugins := plugins_needed(models):
        needs += (
            f" The code of {as_text(and_list(plugins))} is not in this folder: name its file with "
            "`--plugin`, or in Python with `plugins=`."
        )
    if bases := sorted({model.decoder.config.base for model in models} - {""}):
        needs += f" It is built on {as_text(and_list(bases))}, which this folder does not hold."
    shell = "```sh\ncaptionbench caption photo.jpg --model THIS_FOLDER\n```"
    python = (
        '```python\nimport captionbench as cb\n\ncb.load("THIS_FOLDER").caption("photo.jpg")\n```'
    )
    return ["## Use", needs, shell, python]


def _model(
    models: Sequence[CaptionModel], shares: Sequence[float], search: CaptionSettings
) -> list[str]:
    table = Table([_model_entries(model) for model in models], name_columns=2)
    if len(models) > 1:
        table = table.beside({"Share": number(share, ".0%")} for share in shares)
    text = (
        f"The vocabulary has {len(models[0].decoder.tokenizer):,} entries. The search has a beam "
        f"of {search.beam} and a length penalty of {search.length_penalty:g}."
    )
    if search.blocked:
        unit = "tokens" if models[0].name == LORA else "words"
        text += f" No {search.blocked} {unit} in a row are repeated."
    if any("parts" in model.feature_record for model in models):
        text += " A plus joins encoders whose features one decoder reads side by side."
    return ["## Model", markdown_table(table), text]


def _model_entries(model: CaptionModel) -> dict[str, Entry | str]:
    record, is_tuned = model.feature_record, "self_critical" in model.training_record
    sizes = (str(part["preprocessing"]["size"]) for part in parts_of(record))
    return {
        "Encoder's weights": record["weights"],
        "Decoder": f"{model.name} (self-critical)" if is_tuned else model.name,
        "Photo size": BETWEEN_PARTS.join(sizes),
        "Encoder (M)": millions(record["parameters"]),
        "Decoder (M)": millions(model.parameter_count),
    }


def _scores(models: Sequence[CaptionModel], scored: Scored) -> list[str]:
    scores, split, data, row = scored.cell["scores"], scored.cell["split"], scored.data, scored.row
    entries = {key: number(scores[key]) for key in score_columns(scores)}
    table = Table([entries], titles=titles_of(scores), name_columns=0)
    photos, key = scored_images(data, split), measure_among(scores)
    ends = interval(row[f"{key}_low"], row[f"{key}_high"])
    figure = f"{row[key]:.1f} {titles_of(scores)[key]} ({ends})"
    notes = [f"Scores are x100, on the {photos:,} photos of the {split} split."]
    if "folds" in data:
        notes = [
            f"Scores are x100, by {data['folds']}-fold cross-validation: each of {photos:,} photos "
            "was captioned by a model that had not seen it. "
            + (ON_THE_FINAL_MODEL if scored.is_final else "This is the model of the first fold.")
        ]
    seeds = f"the mean of {row['seeds']} seeds" if row["seeds"] > 1 else "one seed"
    name = as_text(row_of_cell(scored.cell).name)
    chosen = "the run's recommended model, " if row.get("recommended") else ""
    notes.append(f"It is {chosen}{name}. That row of the table, which is {seeds}, has {figure}.")
    if scored.headline:
        notes.append(f"The run's answer was: {as_text(scored.headline)}")
    if "unleaked_cider" in row:
        notes.append(f"Without the photos that have leaked, it has {row['unleaked_cider']:.1f}.")
    notes += _doubts(scored)
    if any("self_critical" in model.training_record for model in models):
        notes.append("It was trained on CIDEr itself, which flatters it on that metric.")
    records = _networks(models)
    if any(saw_web_pairs(record["encoder"], record["weights"]) for record in records):
        notes.append(
            "Its encoder was trained on photos and text from the web. If the scored photos are "
            "public, it may have seen them with their captions."
        )
    if reduced := {record.get("precision") for record in records} - {"fp32", None}:
        notes.append(
            f"The encoder ran in {and_list(sorted(map(str, reduced)))}. Other hardware rounds "
            "otherwise, which changes some captions."
        )
    if "made_up" in scores:
        notes.append(ON_MADE_UP)
    return [markdown_table(table), bullets(notes + on_arrows(scores))]


def _confidence(model: CaptionModel) -> list[str]:
    if not model.gauge:
        return ["## Confidence", NOT_CALIBRATED]
    confidences, ciders = model.gauge.validated.T
    thresholds = {0.0, *(round(float(confidences.quantile(part)), 2) for part in SHARES_LEFT_OUT)}
    rows = [
        {
            "Least confidence": number(least, ".2f"),
            "Captions kept": number(float(kept.float().mean()), ".0%"),
            "Their CIDEr": number(float(ciders[kept].mean())),
        }
        for least in sorted(thresholds)
        if (kept := confidences >= least).any()
    ]
    text = ON_CONFIDENCE.format(photos=len(confidences))
    return ["## Confidence", text, markdown_table(Table(rows, name_columns=0))]


def _doubts(scored: Scored) -> list[str]:
    """Those of the run's report, with no photo's name."""
    data, key, notes = scored.data, measure_among(scored.row), []
    cider, title = scored.row[key], titles_of([key])[key]
    for name, floor in FLOORS.items():
        if name == "untuned" and scored.cell["encoder"] != scored.untuned_encoder:
            continue
        if (line := scored.lines.get(name)) is not None:
            verdict = " **This model does no better.**" if cider <= line else ""
            notes.append(f"For scale, {floor} scores {line:.1f} {title}.{verdict}")
    if data.get("photos_in_two_splits") or leaked_in(data, scored.cell["split"]):
        notes.append("**Some photos or subjects are in two splits, so the scores are too high.**")
    if data.get("units", {}).get(scored.cell["split"], LEAST_UNITS_TO_TRUST) < LEAST_UNITS_TO_TRUST:
        notes.append("The sample is small, so luck plays a large part in the scores.")
    return notes + caption_leak(data)


def _data(scored: Scored) -> str:
    data, photos = scored.data, scored.data["images"]
    used = (
        f"all {sum(photos.values()):,} photos, with {sum(data['captions'].values()):,} captions"
        if scored.is_final
        else f"{photos['train']:,} photos with {data['captions']['train']:,} captions for "
        f"training, and {photos['val']:,} photos for choosing the epoch"
    )
    return (
        f"{as_text(data_title(data))}: {used}. "
        f"The digest of the photos' names and captions is {data['digest']}."
    )


def _licences(models: Sequence[CaptionModel], data_licence: str) -> list[str]:
    lines = []
    for record in {(one["encoder"], one["weights"]): one for one in _networks(models)}.values():
        origin, name = check_encoder(record["encoder"]), as_text(record["encoder"])
        address = source_module(origin.source).address(origin.model)
        see = f" See <{address.partition('/resolve/')[0]}>." if address else ""
        if record["weights"].startswith("random"):
            lines.append(f"The encoder, {name}, has nobody's weights: they began as random ones.")
        elif licence := stated_licence(record):
            lines.append(
                f"The weights of {name} are under {as_text(str(licence))}, by their publisher. "
                f"The data that they were trained on may have terms of its own.{see}"
            )
        else:
            lines.append(f"The licence of the weights of {name} is not recorded.{see}")
    terms = as_text(data_licence).rstrip(".") or "not recorded"
    return [
        *lines,
        f"The licence of the training photos and captions: {terms}.",
        "captionbench is under the MIT licence, and sets no terms for this model.",
    ]
