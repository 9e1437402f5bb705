# Small enough for two CPU cores. docs/results.md has the figures.
title: "What features in int8 do to the scores"
encoders: [resnet50, resnet50_int8, "hf:facebook/dinov2-small", dinov2_int8,
           "hf:google/siglip2-base-patch16-224", siglip2_int8]
decoders: [attention]
seeds: [0, 1, 2]
rows: encoders
variants:
  resnet50_int8: {encoder: resnet50, extract: {precision: int8}}
  dinov2_int8: {encoder: "hf:facebook/dinov2-small", extract: {precision: int8}}
  siglip2_int8: {encoder: "hf:google/siglip2-base-patch16-224", extract: {precision: int8}}
recipe:
  model: {hidden_size: 256}
  train: {epochs: 6}
