# With the default recipe. docs/results.md has the figures.
title: "How far a score moves with the seed"
encoders: ["hf:facebook/dinov2-base"]
decoders: [nic]
seeds: [0, 1, 2]
