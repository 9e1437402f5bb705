"""Run a frozen encoder over the photos, and write its features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.storage import content_digest, link_or_copy
from captionbench.datasets.prepared import scales_of
from captionbench.datasets.views import with_views
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.encoders.registry import ENCODERS, HUB_PREFIX, check_encoder
from captionbench.encoders.settings import AskedPrecision, ExtractSettings
from captionbench.encoders.weight_files import find_weights, weight_file_names
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.features import (
    FEATURE_KINDS,
    FEATURES_FILE,
    SPEED_FILE,
    Features,
    FeatureStep,
    Shapes,
)
from captionbench.experiment.store.keeping import Finished
from captionbench.experiment.workbench import plugin_code
from captionbench.features.records import decisive, located, write_speed

if TYPE_CHECKING:
    from captionbench.encoders.loading import Encoder


@dataclass(eq=False, repr=False)
class Extract(FeatureStep):
    # After it is raised, earlier features are still copied if two photos come out the same.
    version = 2

    name: str
    given: ExtractSettings
    is_for_lora: bool = field(default=False, kw_only=True)

    def read_settings(self) -> Inputs:
        precision: str = self.bench.precision(self.given.precision)
        if self.given.precision in ("auto", "int8") and precision != "fp32":
            precision += " if it agrees with fp32"
        elif self.precision == "fastest":
            precision += ", or int8 if it agrees with that"
        return {
            "encoder": self.name,
            **self._network_settings(),
            "grid": self.given.grid,
            "precision": precision,
            **({} if self.views == "none" else {"views": self.views}),
            # A file of an earlier release has none, and serves every other decoder.
            **({"image tokens": True} if self.is_for_lora else {}),
        }

    def inputs(self, settings: Inputs) -> Inputs:
        return self.with_photos(settings, self.photos())

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.features.extraction import extract_with

        encoder, data, store = self.load(), self.prepare.data, self.bench.store
        if self.is_for_lora:
            self._check_family(encoder)
        is_forced = store.forces(self.kind)
        stored = [] if is_forced else store.finished(*FEATURE_KINDS)
        files = (Features.read(found.folder) for found in stored)
        earlier = [one for one in files if decisive(one.record) == decisive(encoder.record)]
        photos = [replace(i, path=str(data.photos[i.id].absolute())) for i in self.photos()]
        speed = extract_with(
            encoder,
            data.root,
            with_views(photos, self.views),
            folder / FEATURES_FILE,
            self.precision,
            self.bench.runtime,
            progress,
            (one.open() for one in earlier),
            self.name_in_file(),
            None if is_forced else store.root / "pixels",
            max(0, self.bench.photos_foreseen - len(photos)),
        )
        Features.index(folder)
        if speed:
            write_speed(folder / SPEED_FILE, speed)
            return
        precision = Features.read(folder).record["precision"]
        for one in earlier:  # which it has copied from
            timing = one.path.with_name(SPEED_FILE)
            if timing.is_file() and one.record["precision"] == precision:
                link_or_copy(timing, folder / SPEED_FILE)
                break

    def load(self, revision: str | None = None) -> "Encoder":
        """With a record of how deep photos are read, which the features and models then have."""
        encoder = self._load_network(self.given, revision)
        if self.given.weights_on_disk:
            self.check_unchanged(self.given.weights)
        scales = scales_of(self.prepare.data.images)
        return replace(encoder, record=encoder.record | {"scales": scales}) if scales else encoder

    def check_source(self) -> None:
        """Pretrained weights are downloaded, as that is the only proof that they can be."""
        if self.given.weights != "random":
            self._load_network(self.given)

    @property
    def precision(self) -> AskedPrecision:
        """docs/results.md has what int8 does to a tuned model's score."""
        is_open = self.is_for_lora and self.given.precision == "auto"
        return "fastest" if is_open else self.given.precision

    @property
    def views(self) -> str:
        return self.given.views if self.sample is None else "none"

    @property
    def weights_folder(self) -> Path | None:
        return self.bench.layout.resolve(self.given.weights) if self.given.weights_on_disk else None

    @cached_property
    def stand_in_record(self) -> Mapping[str, Any]:
        return located(self.stand_in().record, self.weights_folder) if self.is_for_lora else {}

    def is_like(self, found: Finished) -> bool:
        if self.is_for_lora:
            is_alike = replace(self, is_for_lora=False).is_like(found)
            return is_alike and "image_tokens" in Features.read(found.folder).record
        if "file" not in found.key.inputs:
            return super().is_like(found)
        # A file of release 0.1 has a record and no key.
        record, own = Features.read(found.folder).record, self.settings
        made = {**record, **(record.get("preprocessing") or {})}
        return (
            all(made.get(key) == own.get(key) for key in ("encoder", "grid", "resize"))
            and own.get("size") in ("auto", made.get("size"))
            and own["precision"].startswith(str(made.get("precision")))
            and (made["weights"] == "random") == (own["weights"] == "random")
        )

    def reason(self, changes: str) -> str:
        count = f"{self.amount():,} of {len(self.rows()):,} photos are to be extracted"
        return count if self.earlier() else f"{changes}; {count}"

    def seconds(self) -> float:
        return self.amount() * self.seconds_a_photo()

    def seconds_a_photo(self) -> float:
        from captionbench.experiment.trials import time_encoder

        data, bench, precision = self.prepare.data, self.bench, self.precision
        return bench.measured(
            ["encoder", self.settings, data.training_digest],
            lambda: time_encoder(self.stand_in(), data, precision, bench.runtime),
        )

    def stand_in(self) -> "Encoder":
        """Random weights are as large and as fast as any, and need no download."""
        given = self.given
        return self._load_network(
            given if given.weights_on_disk else replace(given, weights="random")
        )

    @property
    def has_listed_shapes(self) -> bool:
        listed = CATALOGUE.get(self.name.partition(".")[0])
        return listed is not None and self.given.size in ("auto", listed.size)

    @cached_property
    def shapes(self) -> Shapes:
        if self.has_listed_shapes:
            listed = CATALOGUE[self.name.partition(".")[0]]
            regions = listed.regions(self.given.grid)
            return Shapes(regions, listed.width, listed.pooled_width, listed.parameters)
        from captionbench.experiment.trials import shapes_of

        return shapes_of(self.stand_in())

    def _load_network(self, given: ExtractSettings, revision: str | None = None) -> "Encoder":
        """An `hf:` model is by default at the commit that the key holds."""
        from captionbench.encoders.loading import load_encoder

        if self.name.startswith(HUB_PREFIX) and not given.weights_on_disk:
            revision = revision or self.bench.revision(self.name)
        if self.is_for_lora:
            self._check_memory(revision)
        return load_encoder(self.name, given.located(self.bench.layout.resolve), revision)

    def _check_memory(self, revision: str | None) -> None:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.pretrained.source import Source
        from captionbench.decoders.pretrained.suitability import check_memory

        source = Source.at(self.name, self.weights_folder, revision)
        check_memory(source, pick_device(self.bench.runtime.device))

    def _check_family(self, encoder: "Encoder") -> None:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.pretrained.source import Source
        from captionbench.decoders.pretrained.suitability import check_family

        source = Source.of(located(encoder.record, self.weights_folder))
        check_family(source, encoder, pick_device(self.bench.runtime.device))

    def _network_settings(self) -> Inputs:
        given, layout = self.given, self.bench.layout
        origin = check_encoder(self.name, memo_folder=layout.work)
        if origin.source == "plugin":
            record = self._load_network(given).record  # It may read weights from anywhere.
            built = {key: record[key] for key in ("weights", "preprocessing")}
            return built | plugin_code(ENCODERS[self.name])
        settings: Inputs = {"weights": given.weights, "resize": given.resize, "size": given.size}
        if given.weights_on_disk:
            found = find_weights(layout.resolve(given.weights), self.name)
            digests = self.bench.file_digests(*weight_file_names(found))
            settings["weights"] = (
                digests[found.name] if found.is_file() else content_digest(digests)
            )
        elif origin.source == "transformers":
            settings["revision"] = self.bench.revision(self.name)
        elif given.weights == "pretrained" and "." not in origin.model:
            # Without a tag, its weights are the library's default, which an upgrade may change.
            settings["default of"] = version(origin.source)
        return {"network": origin.model, **settings}
