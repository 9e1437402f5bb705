"""`captionbench caption`: captions for new photos."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from captionbench.cli.run import Overwrite, Plugins
from captionbench.core.errors import UserError, exit_on_user_error, warn

if TYPE_CHECKING:
    from captionbench.captioning.captioner import Captioner


def caption(
    photos: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are read whole.")
    ],
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="A trained or exported one, or a run's folder. By default, the best one here. "
            "Several write as an ensemble.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of {image, caption} and nothing else.")
    ] = False,
    coco: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Also write COCO result JSON.")
    ] = None,
    ids: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="COCO JSON whose images give --coco their ids."),
    ] = None,
    attention: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also draw where the decoder looked.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The encoder's, as in extract.weights.")
    ] = None,
    beam: Annotated[int | None, typer.Option(min=1, max=1000, help="As caption.beam.")] = None,
    device: Annotated[str, typer.Option(help="As runtime.device.")] = "auto",
    share: Annotated[
        list[float] | None,
        typer.Option(metavar="WEIGHT", help="One for each --model. By default they are equal."),
    ] = None,
    length_penalty: Annotated[
        float | None, typer.Option(min=0, max=5, help="As caption.length_penalty.")
    ] = None,
    block_repeats: Annotated[
        int | None, typer.Option(min=0, max=100, help="As caption.block_repeats.")
    ] = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Caption photos with a trained model. The status is 1 if any could not be read."""
    from captionbench.captioning.photo_names import attention_names, coco_ids, photos_in
    from captionbench.core.named_outputs import NamedOutput, check_named_outputs
    from captionbench.core.storage import write_json
    from captionbench.datasets.problems import printable
    from captionbench.experiment.params import plugins_here

    with exit_on_user_error(), plugins_here(plugins):
        named = photos_in(photos)
        if ids and not coco:
            raise UserError("--ids is for the file that --coco writes. Give both.")
        results = NamedOutput("--coco", coco, overwrite) if coco else None
        pictures = {
            path: NamedOutput("--attention", attention / name, overwrite)
            for path, name in attention_names(named).items()
            if attention
        }
        check_named_outputs([results, *pictures.values()], [*named, ids, weights, *(model or ())])
        image_ids = coco_ids(named, ids) if coco else {}
        captioner = _captioner(model or [], share or None, weights, device)
        search: dict[str, Any] = {
            "beam": beam,
            "length_penalty": length_penalty,
            "block_repeats": block_repeats,
        }
        given = {key: value for key, value in search.items() if value is not None}
        captioner.search = replace(captioner.search, **given)
        captions: dict[Path, str] = {}
        for path, found in zip(named, captioner.each(named), strict=True):
            if isinstance(found, UserError):
                warn(printable(str(found)))
                continue
            captions[path] = found.caption
            if attention:
                from captionbench.captioning.attention_maps import save_attention

                if not (maps := captioner.attention(found)):
                    raise UserError(
                        f"--attention needs a decoder that attends, and this is "
                        f"{captioner.model.name}. Name an `attention` model as the first --model."
                    )
                with pictures[path].writing() as file:
                    save_attention(file, found.pixels, maps)
            if not as_json:
                print(f"{printable(str(path))}\t{found.caption}", flush=True)
        if results and captions:
            with results.writing() as file:
                rows = [{"image_id": image_ids[p], "caption": t} for p, t in captions.items()]
                write_json(file, rows)
        if as_json:
            print(
                json.dumps([{"image": str(p), "caption": t} for p, t in captions.items()], indent=2)
            )
        if unread := len(named) - len(captions):
            raise UserError(
                f"{unread} of the {len(named)} photos could not be read, as said above."
            )


def _captioner(
    models: list[Path], shares: list[float] | None, weights: Path | None, device: str
) -> "Captioner":
    from captionbench.experiment.best_model import best_model, project_with_models

    if weights and not weights.exists():
        raise UserError(
            f"--weights names {weights}, which does not exist. Give the file or folder of an "
            "encoder's weights. To weigh several models, give --share once for each."
        )
    search = None
    if not models or (len(models) == 1 and (models[0] / "params.yaml").is_file()):
        best = best_model(models[0].resolve() if models else project_with_models())
        models, search, weights = [best.folder], best.search, weights or best.weights
        print(best, file=sys.stderr)

    from captionbench.captioning.captioner import load

    captioner = load(models, weights, search, device, shares)
    from captionbench.encoders.origins import has_random_weights

    if has_random_weights(captioner.model.feature_record["weights"]):
        warn("This model's encoder has random weights, so its captions show little of a photo.")
    return captioner
