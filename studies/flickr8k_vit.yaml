# With the default recipe.
title: "Four decoders on ViT-B/16"
extends: flickr8k_decoders
encoders: ["hf:google/vit-base-patch16-224"]
