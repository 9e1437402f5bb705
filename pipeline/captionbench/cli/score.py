"""`captionbench score`: the pipeline's metrics for anyone's captions."""

import json
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from captionbench.core.errors import UserError, exit_on_user_error, some_of, warn
from captionbench.scoring.results import write_per_image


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


CoreNlp = Annotated[
    str, typer.Option(metavar="auto|none|FOLDER", help="CoreNLP 3.6.0, for official SPICE.")
]
SpiceCache = Annotated[
    str, typer.Option(metavar="auto|FOLDER", help="Where official SPICE keeps its parses.")
]


def score(
    references: Annotated[
        Path, typer.Argument(metavar="REFERENCES", help="Human captions, as COCO JSON or a table.")
    ],
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="One caption an image, in the same ways.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object and nothing else.")
    ] = False,
    per_image: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write each image's scores.")
    ] = None,
    spice: Annotated[Spice, typer.Option(help="How to compute SPICE.")] = Spice.SPACY,
    corenlp: CoreNlp = "auto",
    spice_cache: SpiceCache = "auto",
    tokenizer: Annotated[
        TokenizerChoice, typer.Option(help="How to split captions. auto goes by the references.")
    ] = TokenizerChoice.AUTO,
) -> None:
    """Score captions with BLEU, METEOR, ROUGE-L, CIDEr and SPICE, all times 100."""
    from captionbench.scoring.coco_files import read_references, read_results
    from captionbench.scoring.scorer import Scorer
    from captionbench.scoring.tools import available_tools

    with exit_on_user_error():
        reference_file = read_references(references)
        captions = read_results(results, reference_file)
        if per_image is not None:
            _prepare_output(per_image, inputs=(references, results))
        if left_out := [image for image in reference_file.captions if image not in captions]:
            warn(
                f"{results} has no result for {len(left_out)} of the "
                f"{len(reference_file.captions)} images in {references}; they are left out: "
                f"{some_of(left_out)}."
            )
        tools = available_tools()
        with Scorer(spice.value, tools, corenlp, spice_cache, tokenizer.value) as scorer:
            scores = scorer.score(reference_file.captions, captions)
        if absent := scores.signature.get("left_out") or tools.warning(spice.value):
            warn(absent)
        if per_image is not None:
            write_per_image(per_image, scores.per_image)

    if as_json:
        print(json.dumps({**scores.corpus, "signature": scores.signature}, indent=2))
    else:
        _print_table(scores.corpus, scores.signature, images=len(captions))


def _prepare_output(path: Path, inputs: tuple[Path, ...]) -> None:
    """Fail before the slow part, and never write over an input."""
    if path.is_dir():
        raise UserError(f"--per-image {path} is a folder. Name a file, such as scores.csv.")
    if path.exists() and any(path.samefile(given) for given in inputs):
        raise UserError(f"--per-image {path} is one of the input files. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"--per-image {path}: its folder cannot be made ({error.strerror}). Choose another."
        ) from None


def _print_table(corpus: Mapping[str, float], signature: Mapping[str, str], images: int) -> None:
    for key, value in corpus.items():
        print(f"{key:<12}{value:7.2f}")
    details = {"images": images, **signature}
    details.pop("left_out", None)  # a warning has said it
    print("\n" + " | ".join(f"{name}: {value}" for name, value in details.items()))
