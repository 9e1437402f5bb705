"""`score` and `compare`: the pipeline's metrics and tests for anyone's captions.

Each returns what its command prints with `--json`.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

from captionbench.core.errors import UserError, some_of, warn
from captionbench.core.named_outputs import NamedOutput, check_named_outputs
from captionbench.core.plugins import plugins_loaded
from captionbench.datasets.languages import detect_tokenizer, foreign_share
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.words import split_words
from captionbench.scoring import tools
from captionbench.scoring.coco_files import (
    ReferenceFile,
    Source,
    find_photos,
    name_of,
    read_groups,
    read_references,
    read_results,
    without_references,
)
from captionbench.scoring.lines import beats_the_constant, score_lines, without_tests
from captionbench.scoring.options import AnyPath, Options, as_text, checked
from captionbench.scoring.registry import (
    CIDERS,
    chosen_metrics,
    judge_of,
    measure_among,
    metric_class,
)
from captionbench.scoring.results import Statistics, commonest, write_per_image
from captionbench.scoring.scorer import Scorer, Scores
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, resample_metrics
from captionbench.scoring.style import style_remarks, styles_of
from captionbench.scoring.verdict import tested_for, verdict_on


def score(
    references: Source | None,
    candidates: Source,
    *,
    per_image: bool | AnyPath | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Each metric, × 100, and the `signature` of how they were made.

    `references` is a path, `{id: [texts]}` or COCO's dict. `candidates` is a path, `{id: text}` or
    COCO's list. `per_image=True` adds each image's scores, under that key and by id. A path in its
    place names a CSV file to write them to. One that an earlier call did not write is replaced only
    with `overwrite`. `references` may be None for metrics that need none, such as photo_match.
    """
    options = checked(options)
    file = None if isinstance(per_image, bool | None) else as_text("per_image", per_image)
    scores = score_each(references, candidates, per_image=file, overwrite=overwrite, **options)
    summary = summary_of(scores, with_findings=bool(options.get("metrics")))
    return {**summary, "per_image": scores.per_image} if per_image is True else summary


def score_each(
    references: Source | None,
    candidates: Source,
    *,
    per_image: AnyPath | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Scores[str]:
    """As `score`, with each image's scores too."""
    options = checked(options)
    table = NamedOutput("--per-image", Path(per_image), overwrite) if per_image else None
    check_named_outputs([table], [references, candidates])
    with plugins_loaded(_plugins_in(options)):
        of_references, of_results = _columns(options)
        if references is None:
            options.setdefault("metrics", "photo_match")
            file = _photos_alone(options)
        else:
            file = read_references(references, of_references)
        captions = read_results(candidates, file, columns=of_results)
        _warn_of_missing(file, name_of(candidates, "candidates"), captions, "left out")
        if references is None and (empty := [i for i, text in captions.items() if not text]):
            warn(f"{len(empty):,} captions are empty, and each counts as 0: {some_of(empty)}.")
        keys = _metrics(options)
        photos, found = _photos(options, keys, file, captions), tools.available_tools()
        with _scorer(options, keys, found) as scorer:
            scores = scorer.score(file.captions, captions, photos=photos)
        _warn_of_absent(keys, found, scores.signature)
    if table:
        with table.writing() as scratch:
            write_per_image(scratch, scores.per_image)
    return scores


def summary_of(scores: Scores[str], with_findings: bool = False) -> dict[str, Any]:
    """Findings come only when metrics are named, as programs take every other key for a number."""
    findings = {key: commonest(own) for key, own in scores.findings.items() if with_findings}
    return {
        **scores.corpus,
        **({"findings": findings} if findings else {}),
        "signature": scores.signature,
    }


def compare(
    references: Source,
    systems: Mapping[str, Source | Sequence[Source]],
    *,
    group: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Each system's scores with 95% intervals and a paired test against the best, and two lines.

    `systems` has candidates, as `score` takes them, by name; or a list of such, one for each seed.
    Only the images that all of them have count.
    `group` is a column or key of the references, whose images are resampled together.
    """
    if not isinstance(systems, Mapping) or not systems:
        raise UserError('compare has no named systems. Give them as {"name": candidates, ...}.')
    options, group = checked(options), None if group is None else as_text("group", group)
    with plugins_loaded(_plugins_in(options)):
        of_references, of_results = _columns(options)
        file = read_references(references, of_references)
        captions = {
            name: [read_results(run, file, f"systems[{name!r}]", of_results) for run in _runs(own)]
            for name, own in systems.items()
        }
        shared, keys = _shared_references(file, captions), {*_metrics(options), *CIDERS}
        groups = read_groups(file, group) if group else file.groups
        photos, found = _photos(options, keys, file, shared), tools.available_tools()
        # Judged once, since a reference line scores only some of the references.
        is_english = options.get("tokenizer") == "ptb"
        foreign = 0 if is_english else foreign_share([*chain(*shared.values())])
        with _scorer(options, keys, found, foreign) as scorer:
            scores = {
                name: [
                    scorer.score(shared, {i: run[i] for i in shared}, True, photos) for run in own
                ]
                for name, own in captions.items()
            }
            lines = score_lines(scorer, shared, shared, photos)
        first = next(iter(scores.values()))[0]
        runs = {
            n: [Statistics(list(shared), s.statistics) for s in own] for n, own in scores.items()
        }
        resampled = resample_metrics(first.corpus, runs, groups)
        measure = measure_among(resampled)
        best = resampled[measure].ranked(runs)[0]
        cider = resampled[measure] = tested_for(resampled[measure], best, "these photos")
        tested = {key: one.estimates(runs) for key, one in resampled.items()}
        untested = lines.estimates(groups)
        _warn_of_absent(keys, found, first.signature)

    if cider.units < LEAST_UNITS_TO_TRUST:
        warn(
            f"With only {cider.units} images or groups, luck plays a large part, and only large "
            "gaps can be shown. Compare on more, if you have them."
        )
    if not beats_the_constant(cider.scores.values(), untested):
        warn("No system beats one constant caption on CIDEr. Check that the images' ids agree.")
    verdict = verdict_on(cider, best)
    split = partial(split_words, tokenizer=detect_tokenizer([*chain(*shared.values())]))
    styles = styles_of(shared, {name: own[0] for name, own in captions.items()}, split)
    return {
        "systems": {
            name: {
                key: {**asdict(by_name[name]), "worse_than_best": by_name[name].is_worse}
                for key, by_name in tested.items()
            }
            for name in systems
        },
        "seeds": {name: len(own) for name, own in captions.items()},
        "measure": measure,
        "verdict": verdict and asdict(verdict),
        "style": style_remarks(styles, resampled["cider"], str),
        "findings": {
            key: {name: commonest(own[0].findings[key]) for name, own in scores.items()}
            for key in first.findings
        },
        "lines": without_tests(untested),
        "constant_caption": lines.constant_caption,
        "images": len(shared),
        "units": cider.units,
        "signature": first.signature,
    }


def _runs(system: Any) -> Sequence[Source]:
    """A list of COCO's records is one run, and a list of anything else is several."""
    if not isinstance(system, list | tuple) or not system:
        return [system]
    is_record = isinstance(system[0], Mapping) and {"image_id", "caption"} & system[0].keys()
    return [system] if is_record else system


def _plugins_in(options: Options) -> Iterable[AnyPath]:
    plugins = options.get("plugins", ())
    return [plugins] if isinstance(plugins, str | os.PathLike) else plugins


def _columns(options: Options) -> tuple[DataSettings, DataSettings]:
    def chosen(image: str | None, captions: str | Iterable[str] | None) -> DataSettings:
        names = (captions,) if isinstance(captions, str) else tuple(captions or ())
        return DataSettings(image_column=image or "auto", caption_columns=names or "auto")

    return (
        chosen(options.get("image_column"), options.get("caption_column")),
        chosen(options.get("result_image_column"), options.get("result_column")),
    )


def _metrics(options: Options) -> list[str]:
    return chosen_metrics(options.get("metrics") or "auto", options.get("spice", "spacy"))


def _photos_alone(options: Options) -> ReferenceFile:
    if needing := [key for key in _metrics(options) if metric_class(key).needs_references]:
        raise UserError(
            f"There are no references, but {some_of(needing)} cannot do without people's captions. "
            "Give those before the results, or name a metric such as photo_match."
        )
    if (folder := options.get("photos")) is None:
        raise UserError(
            "There are no references. Give people's captions before the results, or score those "
            "against the photos alone: name their folder with --photos (in Python, photos=)."
        )
    return without_references(Path(folder))


def _scorer(
    options: Options, keys: Collection[str], found: tools.Tools, foreign: float | None = None
) -> Scorer:
    return Scorer(
        options.get("spice", "spacy"),
        found,
        os.fspath(options.get("corenlp", "auto")),
        os.fspath(options.get("spice_cache", "auto")),
        options.get("tokenizer", "auto"),
        keys,
        foreign=foreign,
    )


def _photos(
    options: Options, keys: Iterable[str], file: ReferenceFile, images: Iterable[str]
) -> dict[str, Path] | None:
    seeing = [key for key in keys if metric_class(key).needs_photos]
    if (folder := options.get("photos")) is None:
        if judged := list(filter(judge_of, seeing)):
            raise UserError(
                f"{judged[0]} needs the photos. Name their folder with --photos (in Python, "
                "photos=)."
            )
        return None
    if not seeing:
        warn(
            f"No metric asks for the photos in {folder}. Name one that does with --metric, such as "
            "photo_ref_match, or give one with --plugin."
        )
        return None
    return find_photos(Path(folder), file, images)


def _shared_references(
    file: ReferenceFile, systems: Mapping[str, Sequence[Mapping[str, str]]]
) -> dict[str, list[str]]:
    having = {name: set(runs[0]).intersection(*runs[1:]) for name, runs in systems.items()}
    for name, images in having.items():
        _warn_of_missing(file, name, images, "left out for every system")
    shared = {
        image: texts
        for image, texts in file.captions.items()
        if all(image in images for images in having.values())
    }
    if len(shared) < 2:
        raise UserError(
            f"The result files have {len(shared)} image(s) in common, and a comparison needs two "
            "or more. Give results for the same images."
        )
    return shared


def _warn_of_missing(
    file: ReferenceFile, name: object, captions: Collection[str], fate: str
) -> None:
    if missing := [image for image in file.captions if image not in captions]:
        warn(
            f"{name} has no result for {len(missing)} of the {len(file.captions)} images in "
            f"{file.path}; they are {fate}: {some_of(missing)}."
        )


def _warn_of_absent(
    keys: Collection[str], found: tools.Tools, signature: Mapping[str, str]
) -> None:
    if absent := signature.get("left_out") or found.warning("spacy", keys):
        warn(absent)
