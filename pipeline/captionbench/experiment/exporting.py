"""Take a trained captioner out of its project, with a card that says how it scored there."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError

from captionbench.captioning.captioner import Captioner, PathLike, load
from captionbench.captioning.exported import is_export, write_export
from captionbench.core.errors import UserError, warn
from captionbench.core.git import keep_out_of_git
from captionbench.core.named_outputs import check_writable
from captionbench.core.plugins import plugins_loaded
from captionbench.core.storage import read_json_if_whole, write_text
from captionbench.decoders.settings import CaptionSettings
from captionbench.experiment.best_model import best_model, project_with_models
from captionbench.reporting.model_card import model_card, plugins_needed
from captionbench.reporting.phrases import and_list
from captionbench.reporting.run_record import Scored, scored_in


def export(
    out: PathLike,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    data_licence: str = "",
    plugins: Iterable[PathLike] = (),
) -> Path:
    """Write a new folder that `load` opens on any machine, with no project and no network.

    `model` is a model's or an ensemble's folder. Or it is a project's or a run's, as by default
    the one around the current folder, and stands for its recommended model. `data_licence`
    is for the model card. `weights` and `plugins` are as in `load`.
    """
    _new_folder(out)
    path = project_with_models() if model is None else Path(model).expanduser().resolve()
    if is_export(path):
        raise UserError(f"{path} is an exported model already. Copy the folder as it is.")
    if (path / "params.yaml").is_file():
        best = best_model(path)
        path, weights = best.folder, weights or best.weights
        print(best)
    with plugins_loaded(plugins):
        captioner = load(path, weights, device="cpu")
        if not (scored := _as_scored(path, captioner)):
            warn(
                f"No scores of {path} were found, so the model card has none, and a single model "
                "gets the default search. If its run has not ended, export it again afterwards."
            )
        return write_with_card(out, captioner, scored, data_licence)


def write_with_card(
    out: PathLike, captioner: Captioner, scored: Scored | None, data_licence: str
) -> Path:
    """Its plug-ins must be loaded."""
    folder = _new_folder(out)
    models, shares = captioner.ensemble.models, captioner.ensemble.weights
    search = CaptionSettings(**scored.cell["search"]) if scored else captioner.search
    search = models[captioner.ensemble.leader].resolved(search)
    card = model_card(folder.name, models, shares, search, scored, data_licence)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=folder) as name:
            scratch = Path(name)
            write_export(
                scratch, list(zip(models, shares, strict=True)), captioner.encoders, search
            )
            write_text(scratch / "README.md", card)
            for file in list(scratch.iterdir()):
                file.replace(folder / file.name)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{out} cannot be written ({error}). Name another folder.") from error
    keep_out_of_git(folder)
    if needed := plugins_needed(models):
        warn(f"The code of {and_list(needed)} is not exported. Pass its plug-in on with it.")
    return folder


def _new_folder(out: PathLike) -> Path:
    folder = Path(out).expanduser().resolve()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UserError(f"{out} exists and is not an empty folder. Name a new one, or delete it.")
    check_writable(folder, str(out))
    return folder


def _as_scored(path: Path, captioner: Captioner) -> Scored | None:
    """From the nearest metrics/ above it, which is a study's own for a study's model."""
    # Only an ensemble's folder has its result.
    if result := read_json_if_whole((path if path.is_dir() else path.parent) / "result.json"):
        wanted = {key: result.get(key) for key in ("model", "scores")}
    elif len(captioner.ensemble.models) == 1:
        wanted = json.loads(json.dumps(captioner.model.description))
    else:
        return None
    found = (scored_in(parent / "metrics", wanted) for parent in path.parents)
    return next(filter(None, found), None)
