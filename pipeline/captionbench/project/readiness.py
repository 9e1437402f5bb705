"""What would stop a study hours in: weights that cannot be had, and too little disk."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

import torch

from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.table import read_dataset
from captionbench.datasets.views import TRANSPOSES
from captionbench.decoders.registry import DECODERS, decoder_class
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.encoders.loading import explaining_bad_size, load_encoder
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import Params
from captionbench.experiment.rows import DecoderRow, EncoderRow, JoinedRow, networks_of
from captionbench.features.import_settings import ImportSettings
from captionbench.training.recipe import choose_config

# The estimate comes before `prepare`, so it takes the papers' data sets as its guide.
CAPTIONS_PER_IMAGE = 5
MOST_WORDS = 10_000
HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Readiness:
    """`missing` has, by label, what is wrong with an encoder's weights. Sizes are in bytes."""

    images: int
    missing: dict[str, str]
    feature_bytes: int
    model_bytes: int


@dataclass(frozen=True)
class _Sizes:
    regions: int
    width: int
    pooled_width: int
    parameters: int


def check_readiness(params: Params, layout: Layout) -> Readiness:
    """Pretrained weights are downloaded on the way, as that is the only proof that they can be."""
    folder = scan_folder(layout.data_folder(params.data.dir))
    images = len(folder.images) or len(read_dataset(folder.root, settings=params.data).images)
    images = images if params.data.limit == "all" else min(images, params.data.limit)
    missing, feature_bytes, model_bytes = dict[str, str](), 0, 0
    known: dict[str, _Sizes] = {}
    with progress_bar("check weights", len(params.feature_rows), "encoder") as bar:
        for label, row in params.feature_rows.items():
            bar.set_postfix_str(label, refresh=False)
            sizes, features, rows = _Sizes(0, 2048, 2048, 0), 0, images
            try:
                if isinstance(row, ImportSettings):
                    features = sum(f.stat().st_size for f in row.located(layout.resolve).files())
                elif isinstance(row, JoinedRow):
                    rows += images * len(TRANSPOSES[networks_of(row)[0].extract.views])
                    sizes = _joined_sizes([known[part] for part in row.parts])
                    if faults := [missing[part] for part in row.parts if part in missing]:
                        missing[label] = faults[0]
                else:
                    rows += images * len(TRANSPOSES[row.extract.views])
                    sizes = _listed_sizes(row) or sizes
                    if row.extract.weights != "random" or not sizes.regions:
                        sizes = _measured_sizes(row, layout)
            except UserError as error:
                missing[label] = str(error)
            features = features or 2 * rows * (sizes.regions * sizes.width + sizes.pooled_width)
            feature_bytes, known[label] = feature_bytes + features, sizes
            for name, decoder in params.decoders.items() if label in params.encoders else ():
                cell = 4 * _decoder_parameters(decoder, sizes, images)
                if name in params.finetune.decoders:
                    cell += cell + 4 * sizes.parameters + int(HELD_OUT_SHARE * features)
                model_bytes += len(params.seeds) * cell
            bar.update()
    missing = {label: why for label, why in missing.items() if label in params.encoders}
    return Readiness(images, missing, feature_bytes, model_bytes)


def bytes_in(folders: Iterable[Path]) -> int:
    return sum(f.stat().st_size for folder in folders for f in folder.rglob("*") if f.is_file())


def _joined_sizes(parts: list[_Sizes]) -> _Sizes:
    regions, *others = zip(*map(astuple, parts), strict=True)
    return _Sizes(max(regions), *map(sum, others))


def _listed_sizes(row: EncoderRow) -> _Sizes | None:
    listed = CATALOGUE.get(row.name.partition(".")[0])
    if listed is None or row.extract.size not in ("auto", listed.size):
        return None
    regions = listed.regions(row.extract.grid)
    return _Sizes(regions, listed.width, listed.pooled_width, listed.parameters)


@torch.no_grad()
def _measured_sizes(row: EncoderRow, layout: Layout) -> _Sizes:
    encoder = load_encoder(row.name, row.extract.located(layout.resolve))
    side = encoder.preprocessing.size
    with explaining_bad_size(row.name, side):
        regions, pooled = encoder.backbone(torch.zeros(1, 3, side, side))
    return _Sizes(regions.shape[1], regions.shape[2], pooled.shape[1], encoder.record["parameters"])


def _decoder_parameters(row: DecoderRow, sizes: _Sizes, images: int) -> int:
    kind = decoder_class(row.name)
    width = sizes.pooled_width if kind.reads == "pooled" else sizes.width
    config = choose_config(
        row.model,
        CAPTIONS_PER_IMAGE * images,
        min(MOST_WORDS, images),
        width,
        kind.widest_auto_size,
        row.own,
    )
    # A plug-in may need real values to be built.
    with torch.device("cpu" if DECODERS[row.name].plugin else "meta"):
        return sum(parameter.numel() for parameter in kind(config).parameters())
