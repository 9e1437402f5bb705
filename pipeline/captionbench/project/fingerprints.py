"""One file per unit of work, which holds its settings and digests of its code and outside inputs.

DVC's dependencies can neither be conditional nor follow an installed package. A stage depends on
its fingerprint instead, and takes its settings from it, so it cannot use one that DVC misses.
"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from captionbench.decoders.registry import DECODERS, unused_settings
from captionbench.encoders.weight_files import find_weights, weight_file_names
from captionbench.experiment.params import Params
from captionbench.experiment.rows import DecoderRow, EncoderRow
from captionbench.features.import_settings import ImportSettings
from captionbench.project.code import Code, assets_digest
from captionbench.project.data_folder import open_data_folder
from captionbench.project.digests import files_digest
from captionbench.project.folders import ProjectFolders
from captionbench.scoring.tools import Tools


def make_fingerprints(
    params: Params, tools: Tools, folders: ProjectFolders, stage_folder: Path
) -> dict[str, dict[str, Any]]:
    """By file name, without its suffix."""

    source = Code(stage_folder)

    def code(stage: str, *more: str) -> dict[str, str]:
        return {"code": source.digest(stage, *more)}

    finetune = asdict(params.finetune)
    tuned = {label: params.decoders[label] for label in finetune.pop("decoders")}
    grid = {"decoders": list(params.decoders), "seeds": params.seeds, "finetuned": list(tuned)}
    decoder_code = {
        label: code("train", DECODERS[row.name].module) for label, row in params.decoders.items()
    }
    scoring = {
        **code("score"),
        "caption": asdict(params.caption),
        "score": asdict(params.score),
        # So that installing a missing tool brings its metric.
        "java": tools.java is not None,
        "parser": tools.parser if params.score.spice == "spacy" else None,
    }

    def second_phase(row: DecoderRow) -> dict[str, Any]:
        if not row.self_critical:
            return {}
        return {"self_critical": {**code("self_critical"), "settings": asdict(row.self_critical)}}

    ensembles: dict[str, Any] = {"rows": {k: asdict(row) for k, row in params.ensembles.items()}}
    if params.ensembles:
        ensembles |= code("ensemble", *(DECODERS[r.name].module for r in params.decoders.values()))
        ensembles |= {"scoring": scoring, "encoder": params.encoder, "finetuned": list(tuned)}
    return {
        "prepare": {**code("prepare"), **_data(params, folders)},
        **{
            f"encoders/{label}": {**code("extract"), **_encoder(row, folders)}
            for label, row in params.encoders.items()
        },
        **{
            f"decoders/{label}": {**decoder_code[label], **_decoder(row), **second_phase(row)}
            for label, row in params.decoders.items()
        },
        **{
            f"finetune/{label}": {
                **code("finetune", DECODERS[row.name].module),
                "finetune": finetune,
                "precision": row.train.precision,
            }
            for label, row in tuned.items()
        },
        "score": {"scoring": scoring, "decoder_code": decoder_code, **grid},
        "ensembles": ensembles,
        "report": {
            **code("report"),
            "page": assets_digest("reporting/page"),
            "data_dir": params.data.dir,
            "encoder": params.encoder,
            "encoders": list(params.encoders),
            "ensembles": list(params.ensembles),
            **grid,
        },
    }


def _data(params: Params, folders: ProjectFolders) -> dict[str, Any]:
    folder = open_data_folder(params.data.dir, folders)
    settings = asdict(params.data)
    del settings["dir"]  # the same files in another place are the same data
    # An annotation file that is named may have any suffix, and lie anywhere.
    named = [name for name in params.data.annotation_files if (folder.root / name).is_file()]
    files = files_digest(folder.root, [*folder.texts, *folder.images, *named], folders.work)
    return {"data": settings, "files": files}


def _encoder(row: EncoderRow | ImportSettings, folders: ProjectFolders) -> dict[str, Any]:
    if isinstance(row, ImportSettings):
        source = folders.resolve(row.features).parent
        names = [os.path.relpath(file, source) for file in row.located(folders.resolve).files()]
        return {"import": asdict(row), "files": files_digest(source, names, folders.work)}
    if not row.extract.weights_on_disk:
        return asdict(row)
    found = find_weights(folders.resolve(row.extract.weights), row.name)
    return {**asdict(row), "weight_file": files_digest(*weight_file_names(found), folders.work)}


def _decoder(row: DecoderRow) -> dict[str, Any]:
    """The first phase, which a self-critical row shares with its plain one."""
    content = asdict(row)
    del content["self_critical"]
    for key in unused_settings(row.name):
        del content["model"][key]
    return content
