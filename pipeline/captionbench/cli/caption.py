"""`captionbench caption`: captions for new photos."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from captionbench.cli.run import Plugins
from captionbench.core.errors import UserError, exit_on_user_error, warn

if TYPE_CHECKING:
    from captionbench.captioning.captioner import Captioned, Captioner
    from captionbench.core.named_outputs import NamedOutput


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
        bool, typer.Option("--json", help="Print only a list of {image, caption, confidence}.")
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
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv or .jsonl file to add the captions to."),
    ] = None,
    sidecars: Annotated[
        bool, typer.Option("--sidecars", help="Write a .txt beside each photo that has none.")
    ] = False,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, metavar="0..1", help="Leave less sure captions empty.")
    ] = 0.0,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Write unchecked drafts anew, and replace others' --coco files."
        ),
    ] = False,
) -> None:
    """Caption photos with a trained model. The status is 1 if any could not be read."""
    from captionbench.captioning.drafting import Drafting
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
        drafting = Drafting(named, out, sidecars, min_confidence, overwrite)
        is_quiet = bool(out or sidecars)
        needs_all = not is_quiet or as_json or coco or attention
        left = [path for path in named if needs_all or drafting.wants(path)]
        search = {"beam": beam, "length_penalty": length_penalty, "block_repeats": block_repeats}
        done: dict[Path, dict[str, Any]] = {}
        try:
            if left:
                captioner = _captioner(
                    model or [], share or None, weights, device, min_confidence > 0
                )
                given: dict[str, Any] = {k: own for k, own in search.items() if own is not None}
                captioner.search = replace(captioner.search, **given)
                for path, found in _readable(captioner, left, is_quiet):
                    text = found.caption if found.confidence >= min_confidence else ""
                    if attention:
                        _draw(captioner, found, pictures[path])
                    done[path] = {"caption": text, "confidence": found.confidence}
                    drafting.add(path, text, found.confidence)
                    if not (as_json or is_quiet):
                        # Programs read two columns.
                        shown = f"\t{found.confidence:.2f}" if sys.stdout.isatty() else ""
                        print(f"{printable(str(path))}\t{text}{shown}", flush=True)
        finally:  # Ctrl-C loses nothing that is done.
            drafting.save()
            if results and done:
                with results.writing() as file:
                    write_json(file, [{"image_id": image_ids[p], **own} for p, own in done.items()])
            if as_json and (done or not sys.exception()):
                print(json.dumps([{"image": str(p), **own} for p, own in done.items()], indent=2))
            if is_quiet and (done or not sys.exception()):
                unsure = sum(not own["caption"] for own in done.values())
                print(_summary(len(done), unsure, len(named) - len(left)), file=sys.stderr)
            if is_quiet and done and sys.exception():
                print("They are saved, and the same command does the rest.", file=sys.stderr)
        if unread := len(left) - len(done):
            raise UserError(
                f"{unread} of the {len(named)} photos could not be read, as said above."
            )


def _readable(
    captioner: "Captioner", photos: Sequence[Path], with_bar: bool
) -> Iterator[tuple[Path, "Captioned"]]:
    from captionbench.core.progress import progress_bar
    from captionbench.datasets.problems import printable

    with progress_bar("caption", len(photos), "photo", is_shown=with_bar) as bar:
        for path, found in zip(photos, captioner.each(photos), strict=True):
            if isinstance(found, UserError):
                warn(printable(str(found)))
            else:
                yield path, found
            bar.update()


def _draw(captioner: "Captioner", found: "Captioned", picture: "NamedOutput") -> None:
    from captionbench.captioning.attention_maps import save_attention

    if not (maps := captioner.attention(found)):
        raise UserError(
            f"--attention needs a decoder that attends, and this is {captioner.model.name}. Name "
            "an `attention` model as the first --model."
        )
    with picture.writing() as file:
        save_attention(file, found.pixels, maps)


def _summary(written: int, unsure: int, skipped: int) -> str:
    from captionbench.datasets.drafts import HOW_TO_CHECK

    sentences = [f"{written - unsure:,} photos have new captions."]
    if unsure:
        sentences.append(f"{unsure:,} are under --min-confidence, and are left without.")
    if skipped:
        sentences.append(
            f"{skipped:,} were done already; --overwrite renews the drafts among them."
        )
    if written > unsure:
        sentences.append(f"They are drafts, which training leaves out. {HOW_TO_CHECK}")
    return " ".join(sentences)


def _captioner(
    models: list[Path],
    shares: list[float] | None,
    weights: Path | None,
    device: str,
    has_threshold: bool,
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
    if not captioner.ensemble.models[captioner.ensemble.leader].gauge and has_threshold:
        warn("This model is of an earlier release, so its confidence is not calibrated.")
    return captioner
