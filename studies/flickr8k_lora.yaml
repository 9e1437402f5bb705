# docs/results.md has the figures.
title: "A tuned SmolVLM on all of Flickr8k"
encoders: ["hf:HuggingFaceTB/SmolVLM-256M-Instruct"]
decoders: [lora, rewarded]
variants:
  rewarded: {decoder: lora, self_critical: {epochs: 3, learning_rate: 0.0008}}
recipe:
  extract: {precision: bf16}
  model: {full_gradient: true}
  train: {epochs: 1, batch_images: 8}
