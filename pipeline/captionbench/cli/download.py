"""`captionbench download`: fetch a public data set."""

from pathlib import Path
from typing import Annotated

import typer

from captionbench.core.disk import size_text
from captionbench.core.errors import UserError, did_you_mean, exit_on_user_error, warn


def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="One of flickr8k, coco, coco-val.")],
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="FOLDER", help="Where to put it. By default, data/NAME."),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another address that has the same archives.")
    ] = None,
    verify: Annotated[
        bool, typer.Option(help="Compare checksums. Turn it off only for a repacked mirror.")
    ] = True,
) -> None:
    """Fetch, verify and unpack a data set. If it is stopped, the same command goes on."""
    from captionbench.project.downloads import PUBLIC_DATA, download_into

    with exit_on_user_error():
        if name.lower() not in PUBLIC_DATA:
            known = ", ".join(PUBLIC_DATA)
            raise UserError(f"'{name}' is not one of {known}. {did_you_mean(name, PUBLIC_DATA)}")
        if mirror and not mirror.startswith(("http://", "https://")):
            raise UserError(f"--mirror is '{mirror}'. Begin it with http:// or https://.")
        data, folder = PUBLIC_DATA[name.lower()], folder or Path("data", name.lower())
        size = sum(archive.size for archive in data.archives)
        print(f"Licence: {data.licence}\nSize: {size_text(size)}. Folder: {folder}", flush=True)
        if not verify:
            warn("The checksums are not compared, so the files may not be the published ones.")
        download_into(data, folder, mirror, verify)
    print(f"Done. To use it, set data.dir in params.yaml to {folder.resolve()}")
