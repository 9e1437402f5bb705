"""What all steps of a plan share: the store, the paths, and what is known of this machine.

What is slow to find out is kept in memos, so that a run with nothing to do imports no torch.
"""

import json
import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from captionbench.core.hub import hub_revision
from captionbench.core.installation import LIBRARY
from captionbench.core.registry import Registration
from captionbench.core.runtime import AUTO_PRECISION, RuntimeSettings
from captionbench.core.settings import Precision
from captionbench.core.storage import (
    content_digest,
    file_digest,
    read_json_if_whole,
    write_json,
    write_text,
)
from captionbench.core.transformers_model import TransformersModel
from captionbench.decoders.registry import DECODERS, DecoderFacts, decoder_facts
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.experiment.layout import Layout
from captionbench.experiment.store.keeping import Force, Store
from captionbench.scoring.tools import Tools, available_tools


class Workbench:
    """`remembered` has what steps have read of each other's outputs.

    Each of `before_work` is called once, when a step is next not in the store.
    """

    def __init__(
        self, layout: Layout, runtime: RuntimeSettings, force: Force | None = None
    ) -> None:
        self.layout, self.runtime = layout, runtime
        self.store = Store(layout.store(runtime.store), force, layout.home)
        self.remembered: dict[object, Any] = {}
        self.before_work: list[Callable[[], object]] = []
        self.scorers = ExitStack()  # Their JVM stays until it is closed.
        self.is_looking = False
        # In a DVC stage they are up to date, and spare a look at the data, weights and hub.
        self.trusts_fingerprints = False
        self.photos_foreseen = 0  # by a search, whose plans have only some of them at first
        self.revision = cache(self._revision)
        self.transformers_model = cache(self._transformers_model)

    def begin_work(self) -> None:
        while self.before_work:
            self.before_work.pop(0)()

    @contextmanager
    def only_looking(self) -> Iterator[None]:
        """Within the block nothing is made, and what steps foresee is forgotten after it."""
        before, self.is_looking = dict(self.remembered), True
        try:
            yield
        finally:
            self.remembered, self.is_looking = before, False

    @cached_property
    def tools(self) -> Tools:
        return available_tools()

    def precision(self, requested: Any) -> Precision:
        return self._native_precision if requested == "auto" else requested

    def decoder_facts(self, name: str, own: Mapping[str, Any]) -> DecoderFacts:
        if not DECODERS[name].plugin:
            known = DecoderFacts(
                **self._memo([name, own], lambda: asdict(decoder_facts(name, own)))
            )
            if not known.base:  # whose revision may have changed since
                return known
        return decoder_facts(name, own)

    def measured(self, question: object, measure: Callable[[], Any]) -> Any:
        """A speed of this machine. It is measured anew each hour, as the machine's load changes."""
        now = [os.environ.get("OMP_NUM_THREADS"), time.time() // 3600]
        return self._memo([self._machine, now, question], measure)

    def file_digests(self, root: Path, names: list[str]) -> dict[str, str]:
        """Of files under `root`, without reading those that have not been touched."""
        memo_file = self.layout.work / f"digests-{content_digest([str(root), names[:1]])[:16]}.json"
        known = read_json_if_whole(memo_file) or {}
        current: dict[str, Any] = {}
        for name in names:
            status = (root / name).stat()
            # The change time shows an edit even when a copying tool restores the modification time.
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            old_stamp, digest = known.get(name, (None, None))
            current[name] = [stamp, digest if old_stamp == stamp else file_digest(root / name)]
        if current != known:
            write_text(memo_file, json.dumps(current))
        return {name: digest for name, (_, digest) in current.items()}

    def _revision(self, encoder: str) -> str | None:
        """Of an `hf:` encoder. Without the hub, it is the one that was last extracted."""
        earlier = (found.key.inputs for found in self.store.finished("extract"))
        known = (inputs.get("revision") for inputs in earlier if inputs.get("encoder") == encoder)
        return hub_revision(encoder.removeprefix(HUB_PREFIX), next(filter(None, known), None))

    def _transformers_model(self, place: str, shown_as: str, setting: str) -> TransformersModel:
        """`place` is a folder or a name on the hub."""
        if (folder := self.layout.resolve(place)).is_dir():
            return replace(TransformersModel.find(".", folder, setting), name=shown_as)
        return TransformersModel.find(place, self.layout.resolve("."), setting)

    @cached_property
    def _native_precision(self) -> Precision:
        def ask_torch() -> str:
            from captionbench.core.hardware import pick_device, pick_precision

            return pick_precision(pick_device(self.runtime.device))

        return self._memo(self._machine, ask_torch)

    @cached_property
    def _machine(self) -> list[object]:
        """Its processors stay the same until it starts again."""
        import psutil

        machine = [platform.node(), round(psutil.boot_time(), -2), version("torch")]
        variables = map(os.environ.get, ("CUDA_VISIBLE_DEVICES", AUTO_PRECISION))
        return [*machine, self.runtime.device, *variables]

    def _memo(self, question: object, answer: Callable[[], Any]) -> Any:
        name = content_digest([_library_digest(), question])[:32]
        file = self.layout.work / "memos" / f"{name}.json"
        if (known := read_json_if_whole(file)) is None:
            write_json(file, known := answer())
        return known


def plugin_code(entry: Registration) -> dict[str, str]:
    """For a key. Built-in work has a version number in its place."""
    if not entry.plugin:
        return {}
    from captionbench.core.syntax import syntax_digest

    return {"code": syntax_digest(entry.load())}


@cache
def _library_digest() -> str:
    """Once a process, whose code stays as it was imported."""
    return content_digest([file_digest(file) for file in sorted(LIBRARY.rglob("*.py"))])
