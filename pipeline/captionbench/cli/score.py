"""`captionbench score`: the pipeline's metrics for anyone's captions."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from captionbench.cli.run import Overwrite
from captionbench.core.errors import exit_on_user_error
from captionbench.datasets.problems import printable


class Spice(StrEnum):
    SPACY = "spacy"
    OFFICIAL = "official"
    NONE = "none"


class TokenizerChoice(StrEnum):
    AUTO = "auto"
    PTB = "ptb"
    WORDS = "words"
    CHARACTERS = "characters"
    WHITESPACE = "whitespace"


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
SpiceOption = Annotated[Spice, typer.Option(help="How to compute SPICE.")]
TokenizerOption = Annotated[
    TokenizerChoice, typer.Option(help="How to split captions. auto goes by the references.")
]
CoreNlp = Annotated[
    str, typer.Option(metavar="auto|none|FOLDER", help="CoreNLP 3.6.0, for official SPICE.")
]
SpiceCache = Annotated[
    str, typer.Option(metavar="auto|FOLDER", help="Where official SPICE keeps its parses.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE", help="Registers metrics of your own. Repeatable."),
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="Compute only these, such as cider, photo_match or photo_ref_match:ORG/MODEL. auto "
        "stands for the usual ones. Repeatable.",
    ),
]
Photos = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="The photos, for metrics that need them.")
]


def _column(holds: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The column, or path into records, with {holds}.")


ImageColumn = Annotated[str | None, _column("the references' images")]
CaptionColumns = Annotated[list[str] | None, _column("the references' text; may be repeated")]
ResultImageColumn = Annotated[str | None, _column("the results' images")]
ResultColumn = Annotated[str | None, _column("the results' text")]


def score(
    references: Annotated[
        Path,
        typer.Argument(
            metavar="[REFERENCES]",
            help="Human captions, as COCO JSON or a table. photo_match needs none.",
        ),
    ],
    results: Annotated[
        Path | None,
        typer.Argument(metavar="RESULTS", help="One caption an image, in the same ways."),
    ] = None,
    as_json: AsJson = False,
    per_image: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write each image's scores.")
    ] = None,
    metrics: Metrics = None,
    spice: SpiceOption = Spice.SPACY,
    corenlp: CoreNlp = "auto",
    spice_cache: SpiceCache = "auto",
    tokenizer: TokenizerOption = TokenizerChoice.AUTO,
    plugins: Plugins = None,
    photos: Photos = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    result_image_column: ResultImageColumn = None,
    result_column: ResultColumn = None,
    overwrite: Overwrite = False,
) -> None:
    """Score captions with BLEU, METEOR, ROUGE-L, CIDEr and SPICE, all times 100."""
    from captionbench.reporting.phrases import findings_sentence
    from captionbench.scoring.api import score_each, summary_of

    with exit_on_user_error():
        scores = score_each(
            references if results else None,
            results or references,
            per_image=per_image,
            overwrite=overwrite,
            metrics=metrics,
            spice=spice.value,
            tokenizer=tokenizer.value,
            corenlp=corenlp,
            spice_cache=spice_cache,
            plugins=plugins or (),
            photos=photos,
            image_column=image_column,
            caption_column=caption_column,
            result_image_column=result_image_column,
            result_column=result_column,
        )
    if as_json:
        print(json.dumps(summary_of(scores, with_findings=bool(metrics)), indent=2))
        return
    findings = summary_of(scores, with_findings=True).get("findings", {})
    width = max([12, *(len(key) + 1 for key in scores.corpus)])
    for key, value in scores.corpus.items():
        commonest = findings_sentence(findings[key]) if findings.get(key) else ""
        print(f"{key:<{width}}{value:7.2f}  {printable(commonest)}".rstrip())
    details = {"images": len(scores.per_image), **scores.signature}
    details.pop("left_out", None)  # a warning has said it
    print("\n" + " | ".join(f"{name}: {value}" for name, value in details.items()))
