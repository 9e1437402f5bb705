"""`score` and `compare`: the pipeline's metrics and tests for anyone's captions.

Each returns what its command prints with `--json`.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from captionbench.core.errors import UserError, did_you_mean, some_of, warn
from captionbench.core.plugins import plugins_loaded
from captionbench.core.settings import Tokenizer
from captionbench.datasets.settings import DataSettings
from captionbench.scoring import tools
from captionbench.scoring.coco_files import (
    ReferenceFile,
    Source,
    find_photos,
    name_of,
    read_groups,
    read_references,
    read_results,
)
from captionbench.scoring.lines import beats_the_constant, score_lines, without_tests
from captionbench.scoring.registry import METRICS, metric_class
from captionbench.scoring.results import Statistics, write_per_image
from captionbench.scoring.scorer import Scorer, Scores
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, resample_metrics, units_of

AnyPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """As the commands' flags. `photos` is their folder, for the metrics that ask for them.

    The columns, or paths into records, are those of the references' file and of the results' files.
    """

    spice: Literal["spacy", "official", "none"]
    tokenizer: Literal["auto"] | Tokenizer
    corenlp: AnyPath
    spice_cache: AnyPath
    plugins: AnyPath | Iterable[AnyPath]
    photos: AnyPath | None
    image_column: str | None
    caption_column: str | Iterable[str] | None
    result_image_column: str | None
    result_column: str | None


def score(
    references: Source,
    candidates: Source,
    *,
    per_image: AnyPath | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Each metric, × 100, and the `signature` of how they were made.

    `references` is a path, `{id: [texts]}` or COCO's dict. `candidates` is a path, `{id: text}` or
    COCO's list. `per_image` names a CSV file to write each image's scores to.
    """
    return summary_of(score_each(references, candidates, per_image=per_image, **options))


def score_each(
    references: Source,
    candidates: Source,
    *,
    per_image: AnyPath | None = None,
    **options: Unpack[Options],
) -> Scores[str]:
    """As `score`, with each image's scores too."""
    with plugins_loaded(_plugins_in(options)):
        of_references, of_results = _columns(options)
        file = read_references(references, of_references)
        captions = read_results(candidates, file, columns=of_results)
        if per_image is not None:
            _prepare_output(Path(per_image), inputs=(references, candidates))
        _warn_of_missing(file, name_of(candidates, "candidates"), captions, "left out")
        photos, found = _photos(options, file, captions), tools.available_tools()
        with _scorer(options, found) as scorer:
            scores = scorer.score(file.captions, captions, photos=photos)
    _warn_of_absent(options, found, scores.signature)
    if per_image is not None:
        write_per_image(Path(per_image), scores.per_image)
    return scores


def summary_of(scores: Scores[str]) -> dict[str, Any]:
    return {**scores.corpus, "signature": scores.signature}


def compare(
    references: Source,
    systems: Mapping[str, Source],
    *,
    group: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Each system's scores with 95% intervals and a paired test against the best, and two lines.

    `systems` has candidates, as `score` takes them, by name. Only the images that all of them have
    count. `group` is a column or key of the references, whose images are resampled together.
    """
    if not isinstance(systems, Mapping) or not systems:
        raise UserError('compare has no named systems. Give them as {"name": candidates, ...}.')
    with plugins_loaded(_plugins_in(options)):
        of_references, of_results = _columns(options)
        file = read_references(references, of_references)
        captions = {
            name: read_results(source, file, f"systems[{name!r}]", of_results)
            for name, source in systems.items()
        }
        shared = _shared_references(file, captions)
        groups = read_groups(file, group) if group else {}
        photos, found = _photos(options, file, shared), tools.available_tools()
        with _scorer(options, found) as scorer:
            scores = {
                name: scorer.score(shared, {i: own[i] for i in shared}, True, photos)
                for name, own in captions.items()
            }
            lines = score_lines(scorer, shared, shared, photos)
        first = next(iter(scores.values()))
        runs = {name: [Statistics(list(shared), own.statistics)] for name, own in scores.items()}
        resampled = resample_metrics(first.corpus, runs, groups)
        tested = {key: one.estimates(runs) for key, one in resampled.items()}
        untested = lines.estimates(groups)

    _warn_of_absent(options, found, first.signature)
    if (units := len(set(units_of(shared, groups)))) < LEAST_UNITS_TO_TRUST:
        warn(
            f"With only {units} images or groups, the intervals are somewhat too narrow. Compare "
            "on more, if you have them."
        )
    if not beats_the_constant(resampled["cider"].scores.values(), untested):
        warn("No system beats one constant caption on CIDEr. Check that the images' ids agree.")
    return {
        "systems": {
            name: {
                key: {**asdict(by_name[name]), "worse_than_best": by_name[name].is_worse}
                for key, by_name in tested.items()
            }
            for name in systems
        },
        "lines": without_tests(untested),
        "constant_caption": lines.constant_caption,
        "images": len(shared),
        "units": units,
        "signature": first.signature,
    }


def _plugins_in(options: Options) -> Iterable[AnyPath]:
    """The options' names are checked first, since Python does not check them."""
    for name in options.keys() - Options.__annotations__.keys():
        raise UserError(
            f"There is no option '{name}'. {did_you_mean(name, Options.__annotations__)}"
        )
    plugins = options.get("plugins") or ()
    return [plugins] if isinstance(plugins, str | os.PathLike) else plugins


def _columns(options: Options) -> tuple[DataSettings, DataSettings]:
    def chosen(image: str | None, captions: str | Iterable[str] | None) -> DataSettings:
        names = (captions,) if isinstance(captions, str) else tuple(captions or ())
        return DataSettings(image_column=image or "auto", caption_columns=names or "auto")

    return (
        chosen(options.get("image_column"), options.get("caption_column")),
        chosen(options.get("result_image_column"), options.get("result_column")),
    )


def _scorer(options: Options, found: tools.Tools) -> Scorer:
    return Scorer(
        options.get("spice", "spacy"),
        found,
        os.fspath(options.get("corenlp", "auto")),
        os.fspath(options.get("spice_cache", "auto")),
        options.get("tokenizer", "auto"),
    )


def _photos(options: Options, file: ReferenceFile, images: Iterable[str]) -> dict[str, Path] | None:
    if (folder := options.get("photos")) is None:
        return None
    if not any(metric_class(name).needs_photos for name in METRICS.plugins()):
        warn(f"No metric asks for the photos in {folder}. Give one that does with --plugin.")
        return None
    return find_photos(Path(folder), file, images)


def _prepare_output(path: Path, inputs: Iterable[Source]) -> None:
    """Fail before the slow part, and never write over an input."""
    if path.is_dir():
        raise UserError(f"--per-image {path} is a folder. Name a file, such as scores.csv.")
    files = (given for given in inputs if isinstance(given, str | os.PathLike))
    if path.exists() and any(map(path.samefile, files)):
        raise UserError(f"--per-image {path} is one of the input files. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"--per-image {path}: its folder cannot be made ({error.strerror}). Choose another."
        ) from None


def _shared_references(
    file: ReferenceFile, systems: Mapping[str, Mapping[str, str]]
) -> dict[str, list[str]]:
    for name, captions in systems.items():
        _warn_of_missing(file, name, captions, "left out for every system")
    shared = {
        image: texts
        for image, texts in file.captions.items()
        if all(image in captions for captions in systems.values())
    }
    if len(shared) < 2:
        raise UserError(
            f"The result files have {len(shared)} image(s) in common, and a comparison needs two "
            "or more. Give results for the same images."
        )
    return shared


def _warn_of_missing(
    file: ReferenceFile, name: object, captions: Mapping[str, str], fate: str
) -> None:
    if missing := [image for image in file.captions if image not in captions]:
        warn(
            f"{name} has no result for {len(missing)} of the {len(file.captions)} images in "
            f"{file.path}; they are {fate}: {some_of(missing)}."
        )


def _warn_of_absent(options: Options, found: tools.Tools, signature: Mapping[str, str]) -> None:
    if absent := signature.get("left_out") or found.warning(options.get("spice", "spacy")):
        warn(absent)
