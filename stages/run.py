"""Hand a DVC stage to the library: run.py STAGE [OPTIONS].

DVC runs whichever `python` is on PATH, so this file first finds one that has captionbench.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# Under `dvc exp run --temp` and `--queue`, the checkout is a copy of this.
HOME = Path(os.environ.get("DVC_ROOT", CHECKOUT))
HAS_LIBRARY = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('captionbench'))"

if importlib.util.find_spec("captionbench") is None:
    pythons = [HOME / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")]
    if (last_used := HOME / "data/work/python").is_file():
        pythons.append(Path(last_used.read_text(encoding="utf-8")))
    for python in pythons:
        if python.is_file() and subprocess.call([python, "-c", HAS_LIBRARY]) == 0:
            sys.exit(subprocess.call([python, *sys.argv]))
    is_clone = (HOME / "pipeline/captionbench").is_dir()
    sys.exit(
        f"error: captionbench is not installed in {sys.executable}, the python on PATH. "
        "Activate the environment that has it, and run this again."
        + (" In this clone, `python bootstrap.py setup` makes one." if is_clone else "")
    )
# An editable install would import the live code of a clone, and not DVC's copy of it.
if (CHECKOUT / "pipeline" / "captionbench").is_dir():
    sys.path.insert(0, str(CHECKOUT / "pipeline"))
importlib.import_module("captionbench.runners.stage").main(CHECKOUT, HOME, sys.argv[1:])
