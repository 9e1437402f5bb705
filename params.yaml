# docs/parameters.md describes every setting. `auto` follows from the data or the machine.
# `compare` has the table's other encoders. Lists keep their brackets, even with one item.
encoder: resnet18  # the encoder under test: a timm or torchvision name, or hf:ORG/MODEL
compare: [resnet50]
decoders: [nic, attention, cnnl_rnn]
seeds: [0]
# Files or modules with decoders, encoders, metrics or readers of your own: see docs/python.md.
plugins: []

data:
  dir: data/demo  # a folder with images and captions; the demo set is generated
  min_word_count: auto
  max_caption_words: auto
  skip_bad_images: false
  letters_only: false
  limit: all  # or a number of images, for a quick trial; or three: [train, val, test]
  annotations: auto  # or the caption files, where the folder has several
  image_column: auto
  caption_columns: auto
  splits: auto  # the data's own; or hash, or a column
  group: auto  # or none, or a column, such as patient, whose images stay in one split
  tokenizer: auto  # ptb, words, characters or whitespace
  folds: auto  # or none, or a number: cross-validation, which scores every photo once
  stratify: none  # a column whose values get equal shares of the splits or folds that are made
  # The columns to give scores by: auto, none, or a list.
  slices: auto

extract:
  weights: pretrained  # pretrained, random, or a folder of weight files
  resize: squash  # squash, pad or crop
  size: auto
  grid: 7
  precision: auto  # or int8, which is faster on a CPU and rounds more
  views: none  # mirror, turns or all: train on flipped or turned photos too, if they have no "up"

model:
  hidden_size: auto
  dropout: auto
  feature_dropout: 0.2
  attention_penalty: 0.0
  window: 16
  kernels: [5, 5, 3, 3, 3]
  activation: relu
  pooling: none
  alignment: newest_first
  recurrent: true
  layers: 2
  deep_output: true
  # The decoder lora, which tunes the encoder's own language model, reads only these three.
  prompt: Describe the image in one short sentence.
  lora_rank: 16
  full_gradient: auto  # true also learns from how it reads the photo; false is faster

train:
  epochs: auto
  batch_images: auto
  learning_rate: 0.004
  weight_decay: 0.1
  label_smoothing: auto
  patience: auto
  precision: auto
  optimiser: scaled_adam
  schedule: one_cycle
  restart_epochs: 2
  stop_on: cider
  region_dropout: 0.0  # with extract.grid 14, try 0.75

# For those of `decoders` that go on to train with their encoder.
finetune:
  decoders: []
  epochs: 4
  patience: 2
  batch_images: 8
  encoder_learning_rate: 0.00001
  decoder_learning_rate: 0.0002
  share: 1.0

caption:
  beam: 3
  length_penalty: 1.0
  block_repeats: auto  # or N, to keep a caption from repeating N words in a row; 0 allows loops

score:
  split: test  # val while tuning
  spice: spacy  # spacy, official or none
  corenlp: auto
  spice_cache: auto
  # auto, or a list, such as [auto, photo_ref_match] or [bleu4, cider].
  metrics: auto
  further_seeds: true  # with one seed, train the leading rows again, to tell a real lead from luck

# Where it runs. A change here re-runs nothing, unless `auto` then picks another precision.
runtime:
  device: auto
  workers: auto
  memory_gb: 2  # training streams larger features from disk
  store: auto  # data/store; or a folder that several projects share
  cuda_graphs: false  # fewer launches in training; not yet run on a GPU, so try `make gpu-check`

# Encoders or decoders with settings of their own, to list like any other name. For example:
#   small_attention: {decoder: attention, model: {hidden_size: 64}}
#   joined: {encoders: [resnet18, resnet50]}
#   longer: {decoder: attention, self_critical: {epochs: 12}}
# An ensemble, a file of captions and a ready-made captioner are in the table without being listed:
#   together: {ensemble: all}
#   theirs: {captions: their_captions.json}
#   smol: {captioner: "hf:HuggingFaceTB/SmolVLM-256M-Instruct", prompt: Caption this photo.}
variants: {}
