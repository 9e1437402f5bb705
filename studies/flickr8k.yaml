# With the default recipe. docs/results.md has the figures.
title: "Newer encoders under the decoders of Katiyar and Borgohain"
encoders: [resnet18, resnet50, "hf:facebook/dinov2-small"]
decoders: [nic, attention]
rows: encoders
variants:
  across_encoders: {ensemble: [{decoder: attention}]}
