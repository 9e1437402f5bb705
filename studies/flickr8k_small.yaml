# With the default recipe. docs/ranking.md sets these scores beside a ranking's.
title: "Five small encoders under soft attention"
encoders:
  - resnet50.tv_in1k
  - mobilenetv3_large_100.ra_in1k
  - mobilenetv3_small_100.lamb_in1k
  - convnext_atto.d2_in1k
  - vit_tiny_patch16_224.augreg_in21k_ft_in1k
decoders: [attention]
rows: encoders
