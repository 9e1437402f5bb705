# It reuses the first phase from the study flickr8k. docs/results.md has the figures.
title: "What self-critical training and an ensemble add"
encoders: ["hf:facebook/dinov2-small"]
decoders: [attention, attention_sc]
variants:
  both_phases: {ensemble: all}
