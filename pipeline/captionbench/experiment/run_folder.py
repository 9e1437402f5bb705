"""The folder that `captionbench run` and `rank` fill, and its parameters."""

import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from filelock import FileLock, Timeout
from ruamel.yaml import YAML

from captionbench.core.errors import UserError
from captionbench.core.named_outputs import check_writable
from captionbench.core.storage import checked_path, renamed_when_whole, write_text
from captionbench.experiment.layout import PLACE_MARK, RUN_MARK, Layout, is_run_folder
from captionbench.experiment.options import given_twice
from captionbench.experiment.params import default_values, merged, plugins_of

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Iterable[Any] | None"
DEFAULT_OUT = "captionbench-run"


@contextmanager
def opened(
    source: Source, changes: Mapping[str, Any], out: PathLike
) -> Iterator[tuple[dict[str, Any], Layout]]:
    """All the parameters, and the folder `out`, which is this call's alone within the block."""
    changes = dict(changes)
    for key in ("decoders", "seeds", "plugins"):
        if (own := changes.pop(key, None)) is not None:
            changes[key] = listed(own)
    data = changes.get("data", {})
    if source is None and (not isinstance(data, Mapping) or hasattr(data, "with_format")):
        source = changes.pop("data")  # which is also the name of a section
    values = merged(default_values(), _plain(changes))
    if not isinstance(values["data"], dict):
        raise UserError("The data is given twice. `data=` takes settings, such as {'limit': 100}.")
    root = checked_path(out).expanduser().resolve()
    layout = Layout(root, root, Path.cwd())
    if isinstance(source, str | os.PathLike):
        named = str(values["data"]["dir"]) if "dir" in changes.get("data", {}) else None
        if named and layout.resolve(named) != layout.resolve(os.fspath(source)):
            raise given_twice("The data", source, f"data.dir={named}")
        values["data"]["dir"] = os.fspath(source)
    elif source is None and "dir" not in changes.get("data", {}):
        raise UserError("There is no data. Give a folder with photos and captions, or a DataFrame.")
    _claim(layout, layout.resolve(str(values["data"]["dir"])) if _is_path(source) else None)
    try:
        with FileLock(layout.work / "run.lock", timeout=0):
            if not _is_path(source):
                values["data"] |= _as_folder(source, changes.get("data", {}), layout)
            yield values, layout
    except Timeout:
        raise UserError(
            f"Another run is writing to {root}. Wait, or name another folder."
        ) from None


def _claim(layout: Layout, data: Path | None) -> None:
    root = layout.root
    if data and root.is_relative_to(data):
        raise UserError(
            f"The output folder {root} would lie inside the data, and its files be taken for "
            "captions. Name another with --out (in Python, out=)."
        )
    check_writable(root.parent if root.is_file() else root, f"The output folder {root}")
    ours = (root / name for name in ("params.yaml", "data", "metrics"))
    taken = [root] if root.is_file() else [path for path in ours if path.exists()]
    if taken and not is_run_folder(root):
        raise UserError(
            f"{taken[0]} is not of an earlier run, and this one would write over it. Name a new "
            "folder with --out (in Python, out=)."
        )
    if not taken:
        write_params({}, layout)
    layout.work.mkdir(parents=True, exist_ok=True)


def write_params_unless_run(values: Mapping[str, Any], layout: Layout) -> None:
    """For `captionbench plan`. A finished run's parameters stay with its outputs."""
    if not layout.prepared.exists():
        write_params(values, layout)


def write_params(values: Mapping[str, Any], layout: Layout) -> None:
    text, yaml = io.StringIO(), YAML()
    yaml.dump(dict(values), text)
    start, place = (json.dumps(str(folder)) for folder in (layout.base, layout.root))
    marks = f"{RUN_MARK}{start}\n{PLACE_MARK}{place}\n"
    write_text(layout.root / "params.yaml", marks + text.getvalue())
    for name in plugins_of(values):
        if name.endswith(".py") and (file := layout.resolve(name)).is_file():
            with renamed_when_whole(layout.kept_plugin(name)) as partial:
                shutil.copyfile(file, partial)


def _as_folder(frame: Any, settings: Mapping[str, Any], layout: Layout) -> dict[str, str]:
    from captionbench.datasets.frames import write_frame

    folder, photos = layout.root / "data" / "frame", layout.resolve(str(settings.get("dir", ".")))
    column = write_frame(frame, settings.get("image_column", "auto"), photos, folder)
    return {"dir": str(folder), "image_column": column}


def _is_path(source: object) -> bool:
    return source is None or isinstance(source, str | os.PathLike)


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """As a params.yaml would have them, and a copy of the caller's."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise UserError(
            f"{value!r} cannot be a setting. Give text, numbers, lists and dicts; register a class "
            "or a function first, and give its name."
        )

    return json.loads(json.dumps(values, default=convert))


def random_numbers_restored() -> AbstractContextManager[Any]:
    torch = sys.modules.get("torch")
    return torch.random.fork_rng(devices=[]) if torch else nullcontext()
