# Chosen on validation. It takes an hour on two cores with bf16, and two without.
# docs/results.md has the figures.
title: "Our best captioner for Flickr8k whose encoder has seen no captions"
encoders: ["hf:facebook/dinov2-base"]
decoders: [attention, transformer, attention_sc, transformer_sc]
variants:
  together: {ensemble: all}
recipe:
  caption: {beam: 5, block_repeats: 2}
