"""How each result was made."""

from collections.abc import Mapping
from typing import Any

from captionbench.features.records import Speed
from captionbench.reporting.comparison import FINE_TUNED, Cell, members_of
from captionbench.reporting.page.tables import Entry, Table, number, table_of
from captionbench.scoring.results import CellResult

LIBRARIES = ("timm", "torchvision", "transformers", "pretrainedmodels", "torch")


def data_facts(data: Mapping[str, Any], result: CellResult) -> dict[str, str]:
    """Without the folder's path, which a colleague need not see."""
    splits = (
        f"{split}: {count:,} images, {data['captions'][split]:,} captions"
        for split, count in data["images"].items()
    )
    tools = {name: text for name, text in result.scorer.items() if name != "left_out"}
    return {
        "Data": "; ".join(splits),
        "Captions": f"{data['annotation_format']}, digest {data['digest']}",
        "Vocabulary": f"{data['vocabulary']:,} words, from the training split alone",
        "Scorer": ", ".join(f"{name} {text}" for name, text in tools.items()),
    }


def encoders_table(results: Mapping[Cell, CellResult], speeds: Mapping[str, Speed]) -> Table:
    rows: dict[str, dict[str, Entry | str]] = {}
    for cell, result in results.items():
        if members_of(result):
            continue
        record, speed = result.features, speeds.get(cell.encoder)
        preprocessing = record.get("preprocessing") or {}
        rows[cell.encoder] = {
            "Encoder": cell.encoder,
            "Weights": record["weights"].removesuffix(FINE_TUNED),
            "Pixels": number(preprocessing.get("size"), ".0f"),
            "Resizing": preprocessing.get("resize", ""),
            "Grid, at most": number(record.get("grid"), ".0f"),
            "Precision": record.get("precision") or "",
            "Timed on": f"{speed.device}; {speed.images:,} images" if speed else "",
            "Libraries": ", ".join(
                f"{name} {record[name]}" for name in LIBRARIES if name in record
            ),
        }
    return table_of(list(rows.values()))


def models_table(results: Mapping[Cell, CellResult]) -> Table:
    return table_of(
        [_model(cell, result) for cell, result in results.items() if not members_of(result)]
    )


def _model(cell: Cell, result: CellResult) -> dict[str, Entry | str]:
    model, training, search = result.model, result.training, result.search
    kind = model.get("decoder", cell.decoder)
    return {
        "Encoder": cell.encoder,
        "Decoder": cell.decoder if kind == cell.decoder else f"{cell.decoder} ({kind})",
        "Seed": number(cell.seed, ".0f"),
        "CIDEr": number(result.scores["cider"]),
        "Params (M)": number(result.decoder_params, unit=1e6),
        "Width": number(model.get("hidden_size"), ".0f"),
        "Dropout": number(model.get("dropout"), ".2g"),
        "Epoch kept": number(training.get("best", {}).get("epoch"), ".0f"),
        "Of": number(training.get("epochs"), ".0f"),
        "Batch": number(training.get("batch_images"), ".0f"),
        "Rate": number(training.get("learning_rate"), "g"),
        "Precision": training.get("precision", ""),
        "Fine-tuned": "yes" * result.features["weights"].endswith(FINE_TUNED),
        "Self-critical epochs": number(training.get("self_critical", {}).get("epochs"), ".0f"),
        "Beam": number(search["beam"], ".0f"),
        "Length penalty": number(search.get("length_penalty"), "g"),
    }
