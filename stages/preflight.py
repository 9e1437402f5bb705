"""Check the parameters, and write the fingerprints that decide which other stages run."""

from captionbench.core.errors import UserError, warn
from captionbench.core.storage import write_json
from captionbench.experiment.params import parse_params
from captionbench.project.fingerprints import make_fingerprints
from captionbench.project.template import is_outdated, update_command
from captionbench.scoring.official_spice import OfficialSpice
from captionbench.scoring.tools import available_tools
from layout import FINGERPRINTS, FOLDERS, STAGES, read_params


def main() -> None:
    if is_outdated(FOLDERS.root):
        warn(
            "dvc.yaml, stages/ and studies/ are of another release than the captionbench that is "
            f"installed. To update them, run `{update_command(FOLDERS.root)}`."
        )
    try:
        params = parse_params(read_params(), FOLDERS.work)
    except UserError as error:
        raise UserError(f"params.yaml: {error}") from error
    if params.score.spice == "official":  # so that a missing tool is no surprise hours later
        score = params.score.located(FOLDERS.resolve)
        OfficialSpice(score.corenlp, score.spice_cache)
    tools = available_tools()
    for name, fingerprint in make_fingerprints(params, tools, FOLDERS, STAGES).items():
        write_json(FINGERPRINTS / f"{name}.json", fingerprint)
    if missing_tools := tools.warning(params.score.spice):
        warn(missing_tools)
