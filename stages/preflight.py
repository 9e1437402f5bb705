"""Check the parameters, and write the fingerprints that decide which other stages run."""

from captionbench.datasets.demo import ensure_demo
from captionbench.datasets.settings import DEMO_DIR
from captionbench.errors import UserError, warn
from captionbench.project.fingerprints import make_fingerprints
from captionbench.project.params import parse_params
from captionbench.scoring.tools import available_tools
from captionbench.storage import write_json
from layout import FINGERPRINTS, FOLDERS, STAGES, read_params


def main() -> None:
    try:
        params = parse_params(read_params(), FOLDERS.work)
    except UserError as error:
        raise UserError(f"params.yaml: {error}") from error
    if FOLDERS.resolve(params.data.dir) == FOLDERS.resolve(DEMO_DIR):
        ensure_demo(FOLDERS.resolve(DEMO_DIR))
    tools = available_tools()
    for name, fingerprint in make_fingerprints(params, tools, FOLDERS, STAGES).items():
        write_json(FINGERPRINTS / f"{name}.json", fingerprint)
    if missing_tools := tools.warning(params.score.spice):
        warn(missing_tools)
