"""One file per unit of work, which holds its settings and digests of its code and outside inputs.

DVC's dependencies can neither be conditional nor follow an installed package. A stage depends on
its fingerprint instead, and takes its settings from it, so it cannot use one that DVC misses.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from captionbench.datasets.folder import scan_folder
from captionbench.decoders.registry import DECODERS, unused_settings
from captionbench.encoders.registry import find_weight_file
from captionbench.project.code import code_digest
from captionbench.project.digests import files_digest
from captionbench.project.folders import ProjectFolders
from captionbench.project.params import DecoderRow, EncoderRow, Params
from captionbench.scoring.tools import Tools


def make_fingerprints(
    params: Params, tools: Tools, folders: ProjectFolders, stage_folder: Path
) -> dict[str, dict[str, Any]]:
    """By file name, without its suffix."""

    def code(stage: str, *more: str) -> dict[str, str]:
        return {"code": code_digest(stage_folder, stage, *more)}

    grid = {"decoders": list(params.decoders), "seeds": params.seeds}
    decoder_code = {
        label: code("train", DECODERS[row.name].module) for label, row in params.decoders.items()
    }
    return {
        "prepare": {**code("prepare"), **_data(params, folders)},
        **{
            f"encoders/{label}": {**code("extract"), **_encoder(row, folders)}
            for label, row in params.encoders.items()
        },
        **{
            f"decoders/{label}": {**decoder_code[label], **_decoder(row)}
            for label, row in params.decoders.items()
        },
        "score": {
            "scoring": {
                **code("score"),
                "caption": asdict(params.caption),
                "score": asdict(params.score),
                # So that installing a missing tool brings its metric.
                "java": tools.java is not None,
                "parser": tools.parser if params.score.spice == "spacy" else None,
            },
            "decoder_code": decoder_code,
            **grid,
        },
        "report": {
            **code("report"),
            "data_dir": params.data.dir,
            "encoder": params.encoder,
            "encoders": list(params.encoders),
            **grid,
        },
    }


def _data(params: Params, folders: ProjectFolders) -> dict[str, Any]:
    folder = scan_folder(folders.resolve(params.data.dir))
    settings = asdict(params.data)
    del settings["dir"]  # the same files in another place are the same data
    files = files_digest(folder.root, folder.texts + folder.images, folders.work)
    return {"data": settings, "files": files}


def _encoder(row: EncoderRow, folders: ProjectFolders) -> dict[str, Any]:
    if not row.extract.weights_in_folder:
        return asdict(row)
    file = find_weight_file(folders.resolve(row.extract.weights), row.name)
    return {**asdict(row), "weight_file": files_digest(file.parent, [file.name], folders.work)}


def _decoder(row: DecoderRow) -> dict[str, Any]:
    content = asdict(row)
    for key in unused_settings(row.name):
        del content["model"][key]
    return content
