"""`captionbench encoders`: the short names, without a download and without torch."""

import json
from typing import Annotated

import typer

from captionbench.encoders.catalogue import CATALOGUE
from captionbench.encoders.settings import ExtractSettings


def encoders(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the encoders that have short names."""
    grid = ExtractSettings().grid
    if as_json:
        rows = [
            {
                "name": name,
                "parameters": listed.parameters,
                "input_size": listed.size,
                "regions": [listed.regions(grid), listed.width],
                "pooled": listed.pooled_width,
                "library": listed.source,
                "weights": f"{name}.{listed.tag}",
            }
            for name, listed in CATALOGUE.items()
        ]
        print(json.dumps(rows, indent=2))
        return
    line = "{:<20} {:>12} {:>6} {:>11} {:>7}  {}"
    print(line.format("Name", "Parameters", "Input", "Regions", "Pooled", "Weights"))
    for name, listed in CATALOGUE.items():
        regions = f"{listed.regions(grid)} x {listed.width}"
        sizes = f"{listed.parameters:,}", listed.size, regions, listed.pooled_width
        print(line.format(name, *sizes, f"{listed.source} {listed.tag}"))
    print(
        f"\nRegions are at extract.grid={grid}. Any other timm or torchvision name works too, "
        "and hf:ORG/MODEL."
    )
