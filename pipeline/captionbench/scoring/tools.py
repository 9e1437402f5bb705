"""Which of the optional scoring tools are installed, and what their absence costs."""

from dataclasses import dataclass
from pathlib import Path

from captionbench.core.installation import setup_command
from captionbench.scoring.java import find_java
from captionbench.scoring.spice import parser_version
from captionbench.scoring.tokenizers import StandInTokenizer


@dataclass(frozen=True)
class Tools:
    java: Path | None
    parser: str | None

    def warning(self, spice: str) -> str | None:
        """One message on all that is missing, or None if every wanted metric can be computed."""
        losses, remedies = [], []
        if self.java is None:
            losses.append(
                "No working Java was found, so METEOR (meteor) is absent and the other metrics use "
                f"the stand-in tokenizer '{StandInTokenizer.name}' in place of PTB: they may "
                "differ slightly from published scores."
            )
            remedies.append("install Java 8 or newer")
        if spice == "spacy" and self.parser is None:
            losses.append(
                "The spaCy model en_core_web_sm is not installed, so SPICE (spice_spacy) is absent."
            )
            remedies.append("run `python -m spacy download en_core_web_sm`")
        if not losses:
            return None
        return (
            f"{' '.join(losses)} With a network connection, run `{setup_command()}`, or else "
            f"{' and '.join(remedies)}."
        )


def available_tools() -> Tools:
    return Tools(java=find_java(), parser=parser_version())
