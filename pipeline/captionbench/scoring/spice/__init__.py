"""SPICE (Anderson et al., ECCV 2016) on spaCy's English model. See docs/scoring.md."""

from captionbench.scoring.spice.scorer import SpacySpice as SpacySpice
