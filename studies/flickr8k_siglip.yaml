# Chosen on validation. docs/results.md has the figures.
title: "SigLIP 2 B/16 on Flickr8k, with all its regions"
encoders: ["hf:google/siglip2-base-patch16-224"]
decoders: [transformer, transformer_sc]
recipe:
  extract: {grid: 14}
  train: {epochs: 16, region_dropout: 0.75}
  caption: {beam: 5, block_repeats: 2}
