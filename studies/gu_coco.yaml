title: "Gu et al., Table 1: each cell with and without the language CNN, by the COCO recipe"
extends: gu_flickr30k
examples: 5
paper:
  figures: gu_coco.csv
  source: Table 1 of Gu et al., An Empirical Study of Language CNN for Image Captioning, on COCO
recipe:
  train: {learning_rate: 0.0004}
  finetune: {decoder_learning_rate: 0.0004}
