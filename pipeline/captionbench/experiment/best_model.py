"""The model of a project's last run that did best on validation."""

from dataclasses import dataclass
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.storage import read_json_if_whole
from captionbench.decoders.settings import CaptionSettings
from captionbench.reporting.provenance import PROVENANCE


@dataclass(frozen=True)
class BestModel:
    """`weights` is where its encoder's were read from, if from disk."""

    folder: Path
    search: CaptionSettings
    weights: Path | None
    val_cider: float


def best_model(root: Path) -> BestModel:
    remedy = "Run `dvc repro`, or name a model with --model."
    provenance, fingerprints = root / "metrics/provenance.json", root / "data/fingerprints"
    grid = read_json_if_whole(fingerprints / "report.json")
    if not grid or not provenance.is_file():
        raise UserError(f"{root} has no trained model yet. {remedy}")
    cells = [
        c for c in PROVENANCE.read_json(provenance)["cells"] if c["features"].get("preprocessing")
    ]
    if not cells:
        raise UserError(f"{root} has only models of imported features, which take no photos.")
    cell = max(cells, key=lambda cell: cell["scores"]["val_cider"])
    side = root / "data" / ("run" if cell["encoder"] == grid["encoder"] else "compare")
    seed = f"seed{cell['seed']}" + ("-tuned" if "tuned_file" in cell["features"] else "")
    place = Path(cell["encoder"], cell["decoder"])
    result = read_json_if_whole(side / "results" / place / f"seed{cell['seed']}" / "result.json")
    if (
        not result
        or result["scores"] != cell["scores"]
        or not (side / "models" / place / seed).is_dir()
    ):
        raise UserError(f"{provenance} is not of the models that {root} now holds. {remedy}")
    row = read_json_if_whole(fingerprints / "encoders" / f"{cell['encoder']}.json") or {}
    weights = root / Path(row["extract"]["weights"]).expanduser() if "weight_file" in row else None
    search = CaptionSettings(**cell["search"])
    return BestModel(side / "models" / place / seed, search, weights, cell["scores"]["val_cider"])
