"""How each result was made."""

from collections.abc import Mapping, Sequence
from typing import Any

from captionbench.core.errors import some_of
from captionbench.decoders.registry import DECODERS, unused_settings
from captionbench.features.records import Speed, parts_of
from captionbench.reporting.comparison import Cell
from captionbench.reporting.notes import caveats
from captionbench.reporting.rows import FINE_TUNED
from captionbench.reporting.table import Entries, Table, number
from captionbench.scoring.results import CellResult

LIBRARIES = ("timm", "torchvision", "transformers", "pretrainedmodels", "torch")
LATER_PHASES = ("self_critical", "finetune")
OUTCOMES = ("best", "seed", "val_loss_still_falling")  # which the section on training has


def data_facts(data: Mapping[str, Any], results: Sequence[CellResult]) -> dict[str, str]:
    """Without the folder's path, which a colleague need not see."""
    splits = (
        f"{split}: {count:,} images, {data['captions'][split]:,} captions"
        for split, count in data["images"].items()
    )
    tools = {name: text for name, text in results[0].scorer.items() if name != "left_out"}
    folds = f"{data['folds']} folds, of which the first has " if "folds" in data else ""
    return {
        "Data": folds + "; ".join(splits),
        "Captions": f"{data['annotation_format']}, digest {data['digest']}",
        "Vocabulary": f"{data['vocabulary']:,} words, from the training split alone",
        "Scorer": ", ".join(f"{name} {text}" for name, text in tools.items()),
        **({"Note": " ".join(notes)} if (notes := caveats(results, data)) else {}),
    }


def encoders_table(results: Mapping[Cell, CellResult], speeds: Mapping[str, Speed]) -> Table:
    rows: dict[str, Entries] = {}
    for cell, result in results.items():
        if not cell.row(result).is_single:
            continue
        record, speed = result.features, speeds.get(cell.encoder)
        preprocessing = record.get("preprocessing") or {}
        images = f"; {speed.images:,} images" if speed and speed.images else ""
        libraries = (f"{n} {part[n]}" for n in LIBRARIES for part in parts_of(record) if n in part)
        rows[cell.encoder] = {
            "Name": cell.encoder,
            "Weights": record["weights"].removesuffix(FINE_TUNED),
            "Pixels": number(preprocessing.get("size"), ".0f"),
            "Resizing": preprocessing.get("resize", ""),
            "Grid, at most": number(record.get("grid"), ".0f"),
            "Precision": record.get("precision") or result.model.get("precision", ""),
            "Timed on": speed.device + images if speed else "",
            "Libraries": ", ".join(dict.fromkeys(libraries)),
        }
    return Table(list(rows.values()))


def recipes_table(results: Mapping[Cell, CellResult]) -> Table:
    """A column for each decoder, with a number for every `auto`."""
    rows: dict[str, dict[str, dict[str, None]]] = {}  # by setting and decoder, its values
    for cell, result in results.items():
        if cell.row(result).is_trained:
            kind = result.model.get("decoder", "")
            unused = unused_settings(kind) if kind in DECODERS else ()
            model = {key: value for key, value in result.model.items() if key not in unused}
            settings = _flat({"model": model, "train": result.training, "caption": result.search})
            for name, value in (settings | {"parameters": f"{result.decoder_params:,}"}).items():
                rows.setdefault(name, {}).setdefault(cell.decoder, {})[value] = None
    return Table(
        [
            {"Setting or size": name, **{key: some_of([*own], 3) for key, own in values.items()}}
            for name, values in rows.items()
        ]
    )


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if key not in OUTCOMES and isinstance(value, Mapping):
            flat |= _flat(value, f"{key}." if key in LATER_PHASES else f"{prefix}{key}.")
        elif key not in OUTCOMES:
            flat[prefix + key] = f"{value:g}" if isinstance(value, float) else str(value)
    return flat
