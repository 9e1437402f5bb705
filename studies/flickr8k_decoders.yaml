# With the default recipe. docs/results.md has the figures.
title: "Four decoders on a CNN and on a vision transformer"
encoders: [resnet50, "hf:facebook/dinov2-base"]
decoders: [nic, attention, cnnl_rnn, transformer]
