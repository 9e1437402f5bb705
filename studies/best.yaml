# Chosen on validation. docs/results.md has the figures.
title: "Our best captioner for Flickr8k"
encoders: ["hf:google/siglip2-large-patch16-256"]
decoders: [transformer, rewarded]
variants:
  rewarded: {decoder: transformer, self_critical: {epochs: 15}}
recipe:
  extract: {grid: 16}
  train: {epochs: 16, region_dropout: 0.75}
  caption: {beam: 5, block_repeats: 2}
