"""The plan up to a trained model: each step, its key, and the steps that it reads.

Asking for a step's output makes whatever the store lacks of it and of those before it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.captioning.members import Member, describe
from captionbench.core.errors import UserError
from captionbench.core.plugins import plugins_loaded
from captionbench.core.storage import content_digest, read_json_if_whole
from captionbench.datasets.prepared import ImageFile, scales_of
from captionbench.datasets.views import ids_with_views, with_views
from captionbench.decoders.registry import DECODERS, unused_settings
from captionbench.decoders.settings import DecoderConfig
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.experiment import making
from captionbench.experiment.inputs import Data, Features
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import Params, parse_params, plugins_of
from captionbench.experiment.path_settings import with_judges_named
from captionbench.experiment.rows import DecoderRow, EncoderRow, JoinedRow, networks_of
from captionbench.experiment.signs import Sign, Signs
from captionbench.experiment.store import Finished, Force, Step, Store
from captionbench.features.import_settings import ImportSettings
from captionbench.features.records import decisive
from captionbench.training.recipe import Recipe, choose_config, choose_recipe

if TYPE_CHECKING:
    from captionbench.encoders.loading import Encoder

FEATURE_KINDS = ("extract", "extract_tuned")


class Plan:
    """With `checked`, the fingerprints are taken to be up to date, as they are in a DVC stage.

    They then spare a look at the data, the weights and the hub, for work that is in the store.
    """

    def __init__(
        self, params: Params, layout: Layout, force: Force | None = None, checked: bool = False
    ) -> None:
        self.params, self.layout, self._checked = params, layout, checked
        self.store = Store(layout.store(params.runtime.store), force, layout.home)
        self.signs = Signs(params, layout, self._known_revision)
        self.features = cache(self._features)
        self.fold_name = ""

    def get(self, step: Step) -> Finished:
        return self.store.get(step)

    def cells(self, *encoders: str) -> list[Member]:
        grid = product(encoders or self.params.encoders, self.params.decoders, self.params.seeds)
        return [Member(*cell) for cell in grid]

    def title(self, cell: Member) -> str:
        """For its progress bars."""
        return f"{cell.encoder} {cell.decoder}{self.fold_name}"

    def is_tuned(self, cell: Member) -> bool:
        return cell.decoder in self.params.finetune.decoders

    def prepare(self) -> Step:
        settings, workers = self.params.data, self.params.runtime.worker_count

        def make(folder: Path, progress: Path) -> None:
            making.prepare(self.layout.resolve(settings.dir), settings, workers, folder)
            self.check_unchanged(f"The files in {settings.dir}", lambda signs: signs.data)

        def step(sign: Sign) -> Step:
            return Step("prepare", sign, make, settings.dir)

        return self._by_fingerprint("prepare", step) or step(self.signs.data)

    @cached_property
    def data(self) -> Data:
        folder = self.store.get(self.prepare()).folder
        return Data(folder, self.layout.resolve(self.params.data.dir), self.store)

    @cached_property
    def folds(self) -> list["Plan"]:
        """The plans that models are trained by: one for each fold, or else this one alone.

        They share this one's features.
        """
        plans = [copy(self) for _ in range(self.params.data.fold_count)]
        for number, plan in enumerate(plans):
            plan.data, plan.fold_name = self.data.fold(number), f" fold {number + 1}"
        return plans or [self]

    def extract(self, label: str) -> Step:
        row, data = self.params.feature_rows[label], self.data

        def step(sign: Sign) -> Step:
            if isinstance(row, EncoderRow):
                load = partial(self._load_as_keyed, label, row)
                return self._extraction("extract", label, sign, row, load, data.images)
            if isinstance(row, JoinedRow):
                return self._joining(label, sign, row, self.extract, self.extracted(label))

            def make(folder: Path, progress: Path) -> None:
                making.import_features(label, row.located(self.layout.resolve), data, folder)
                self.check_unchanged(row.features, lambda signs: signs.encoder(label))

            inputs = {**sign, "photos": content_digest(list(data.photos))}
            return Step("extract", inputs, make, label)

        return self._by_fingerprint(f"encoders/{label}", step) or step(self.signs.encoder(label))

    def extract_some(self, label: str, images: Sequence[ImageFile]) -> Step:
        """A step that has at least these photos. A later `extract` copies from it."""
        row, whole = self.params.feature_rows[label], self.extract(label)
        if isinstance(row, ImportSettings) or self.store.find(whole):
            return whole
        sign = self.network_sign(label)
        if isinstance(row, JoinedRow):
            some = partial(self.extract_some, images=images)
            return self._joining(label, sign, row, some, images)
        load = partial(self._load_as_keyed, label, row)
        return self._extraction("extract", label, sign, row, load, images)

    def network_sign(self, label: str) -> Sign:
        """What the features of any one photo depend on."""
        return {key: value for key, value in self.signs.encoder(label).items() if key != "views"}

    def extracted(self, label: str) -> list[ImageFile]:
        """The rows of the encoder's feature file."""
        networks = networks_of(self.params.feature_rows[label])
        return with_views(self.data.images, networks[0].extract.views if networks else "none")

    def first_phase(self, cell: Member) -> Step:
        data, features, row = self.data, self.features(cell.encoder), self._row(cell)
        kind = self.signs.decoder_kind(row.name)
        captions = sum(map(len, data.captions("train").values()))
        width = features.widths["pooled" if kind["reads"] == "pooled" else "regions"]
        words = len(data.vocabulary)
        config = choose_config(row.model, captions, words, width, kind["widest"], row.own)
        recipe = choose_recipe(row.train, len(data.captions("train")), captions)
        inputs = self.training_inputs(
            data, features, row.name, config, recipe, row.train.precision, cell.seed
        )

        def make(folder: Path, progress: Path) -> None:
            if DECODERS[row.name].plugin:
                making.check_plugin(row.name, config, data, features)
            making.train(
                self.title(cell),
                cell.seed,
                row,
                data,
                features,
                self.params.runtime,
                folder,
                progress,
            )

        return Step("train", inputs, make, describe(cell))

    def train(self, cell: Member) -> Step:
        """The first phase, or for a self-critical row the second."""
        first, row = self.first_phase(cell), self._row(cell)
        if not row.self_critical:
            return first

        def make(folder: Path, progress: Path) -> None:
            start, features = self.get(first).folder, self.features(cell.encoder)
            runtime = self.params.runtime
            making.train_second_phase(
                self.title(cell), row, start, self.data, features, runtime, folder, progress
            )

        inputs = self.second_phase_inputs(first, asdict(row.self_critical))
        return Step("self_critical", inputs, make, describe(cell))

    def finetune(self, cell: Member) -> Step:
        first, settings = self.first_phase(cell), self.params.finetune

        def make(folder: Path, progress: Path) -> None:
            from captionbench.encoders.loading import recorded_revision

            start, features = self.get(first).folder, self.features(cell.encoder)
            encoder = self.load(self._network_row(cell), recorded_revision(features.record))
            making.finetune(
                self.title(cell),
                encoder,
                settings,
                start,
                self.data,
                features,
                self.params.runtime,
                folder,
                progress,
            )

        inputs = self.finetuning_inputs(self.data, first, asdict(settings))
        return Step("finetune", inputs, make, describe(cell))

    def extract_tuned(self, cell: Member) -> Step:
        """Apart from the tuning, so that a new test photo does not repeat that."""
        tuned, row = self.get(self.finetune(cell)), self._network_row(cell)

        def load() -> "Encoder":
            from captionbench.captioning.own_encoder import load_tuned

            # The saved copy, so that the scores are those of what the user keeps.
            return load_tuned(tuned.folder)[1]

        sign = {
            "encoder": content_digest(tuned.files),
            "precision": self.signs.precision(row.extract.precision),
        }
        held_out = [i for i in self.data.images if i.id not in self.data.captions("train")]
        return self._extraction("extract_tuned", describe(cell), sign, row, load, held_out)

    def model(self, cell: Member) -> tuple[Finished, Features]:
        """The one that is scored, and the features that it reads."""
        if self.is_tuned(cell):
            features = Features.read(self.get(self.extract_tuned(cell)).folder)
            return self.get(self.finetune(cell)), features
        return self.get(self.train(cell)), self.features(cell.encoder)

    def training_inputs(
        self,
        data: Data,
        features: Features,
        decoder: str,
        config: DecoderConfig,
        recipe: Recipe,
        precision: str,
        seed: int,
    ) -> Sign:
        unused, splits = unused_settings(decoder), ("train", "val")
        return {
            "cell": content_digest([decisive(features.record), decoder, seed]),
            "features": features.digest(ids_with_views(data.learnt_from, features.rows)),
            "captions": content_digest([list(data.captions(split).values()) for split in splits]),
            "vocabulary": content_digest(asdict(data.vocabulary)),
            "model": {key: value for key, value in config.stored().items() if key not in unused},
            "train": {**asdict(recipe), "precision": precision},
            "code": self.signs.decoder_kind(decoder)["code"],
        }

    def second_phase_inputs(self, first: Step, settings: Mapping[str, Any]) -> Sign:
        own = {"self_critical": settings, "its code": self.signs.code_of("self_critical")}
        return {**first.inputs, **own}

    def finetuning_inputs(self, data: Data, first: Step, settings: Mapping[str, Any]) -> Sign:
        return {
            **first.inputs,
            "photos": data.photos_digest(data.learnt_from),
            "finetune": {key: value for key, value in settings.items() if key != "decoders"},
            "its code": self.signs.code_of("finetune"),
        }

    def check_unchanged(self, what: str, sign: Callable[[Signs], Sign]) -> None:
        """Call it once the user's files are read, or the work would get their earlier key."""
        if sign(Signs(self.params, self.layout, self._known_revision)) != sign(self.signs):
            raise UserError(
                f"{what} changed during the run. Run the same command again once nothing writes "
                "there; it goes on from what was finished."
            )

    def _features(self, label: str) -> Features:
        return Features.read(self.get(self.extract(label)).folder)

    def _extraction(
        self,
        kind: str,
        label: str,
        sign: Sign,
        row: EncoderRow,
        load: Callable[[], "Encoder"],
        images: Sequence[ImageFile],
    ) -> Step:
        def make(folder: Path, progress: Path) -> None:
            earlier = [] if self.store.forces(kind) else self.store.finished(*FEATURE_KINDS)
            decoded = None if self.store.forces(kind) else self.store.root / "pixels"
            root, runtime = self.data.root, self.params.runtime
            files = [replace(i, path=str(self.data.photos[i.id].absolute())) for i in images]
            files = with_views(files, sign.get("views", "none"))
            making.extract(
                load(), row.extract, root, files, runtime, earlier, decoded, step, folder, progress
            )

        step = Step(kind, {**sign, "photos": _digest_of(images)}, make, label)
        return step

    def _joining(
        self,
        label: str,
        sign: Sign,
        row: JoinedRow,
        extract: Callable[[str], Step],
        images: Sequence[ImageFile],
    ) -> Step:
        def make(folder: Path, progress: Path) -> None:
            parts = {part: self.get(extract(part)) for part in row.parts}
            making.join(parts, images, step, folder, progress)

        step = Step("extract", {**sign, "photos": _digest_of(images)}, make, label)
        return step

    def load(self, row: EncoderRow, revision: str | None = None) -> "Encoder":
        """An `hf:` model is by default at the commit that this plan's keys hold."""
        from captionbench.encoders.loading import load_encoder

        if row.name.startswith(HUB_PREFIX) and not row.extract.weights_on_disk:
            revision = revision or self.signs.revision(row.name)
        encoder = load_encoder(row.name, row.extract.located(self.layout.resolve), revision)
        # The features, and so the models, record how deep photos were read.
        scales = scales_of(self.data.images)
        return replace(encoder, record=encoder.record | {"scales": scales}) if scales else encoder

    def _load_as_keyed(self, label: str, row: EncoderRow) -> "Encoder":
        encoder = self.load(row)
        if row.extract.weights_on_disk:
            self.check_unchanged(row.extract.weights, lambda signs: signs.encoder(label))
        return encoder

    def _row(self, cell: Member) -> DecoderRow:
        row = self.params.decoders[cell.decoder]
        precision: Any = self.signs.precision(row.train.precision)
        has_regions = self.signs.decoder_kind(row.name)["reads"] == "regions"
        train = replace(row.train, region_dropout=row.train.region_dropout if has_regions else 0.0)
        return replace(row, train=replace(train, precision=precision))

    def _network_row(self, cell: Member) -> EncoderRow:
        row = self.params.encoders[cell.encoder]
        assert isinstance(row, EncoderRow)  # as the parameters' checks have made sure
        return row

    def _by_fingerprint(self, name: str, step: Callable[[Sign], Step]) -> Step | None:
        sign = self._checked and read_json_if_whole(self.layout.fingerprint(name))
        return found if sign and self.store.find(found := step(sign)) else None

    def _known_revision(self, encoder: str) -> str | None:
        earlier = (found.step.inputs for found in self.store.finished("extract"))
        revisions = (one.get("revision") for one in earlier if one.get("encoder") == encoder)
        return next(filter(None, revisions), None)


def _digest_of(images: Sequence[ImageFile]) -> str:
    return content_digest([*([image.id, image.sha256] for image in images), *scales_of(images)])


@contextmanager
def planned(
    values: object, layout: Layout, force: Force | None = None, checked: bool = False
) -> Iterator[Plan]:
    """`values` is the content of a params.yaml. Its plug-ins are loaded within the block."""
    plugins = plugins_of(values)
    with plugins_loaded(map(layout.plugin, plugins), layout.module_folder(plugins)):
        try:
            params = with_judges_named(parse_params(values, layout.work), layout)
        except UserError as error:
            if layout.base:  # They were given in a call, not in a file.
                raise
            raise UserError(f"params.yaml: {error}") from error
        plan = Plan(params, layout, force, checked)
        with plan.store.user.running():
            yield plan
