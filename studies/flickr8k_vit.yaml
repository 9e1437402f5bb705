# With the default recipe. docs/results.md has the figures.
title: "Four decoders on ViT-B/16"
extends: flickr8k_decoders
encoders: ["hf:google/vit-base-patch16-224"]
