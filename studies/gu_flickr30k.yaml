title: "Gu et al., Table 2: each cell with and without the language CNN, by the Flickr30k recipe"
encoders: [vgg16]
decoders: [rnn, cnnl_rnn, rhn, cnnl_rhn, lstm, cnnl_lstm, gru, cnnl_gru]
examples: 5
paper:
  figures: gu_flickr30k.csv
  source: Table 2 of Gu et al., An Empirical Study of Language CNN for Image Captioning, on Flickr30k

# Sections 3.6 and 4.2. Values marked "ours" are not in the paper.
recipe:
  data: {letters_only: true, min_word_count: 5, max_caption_words: 16}
  model:
    hidden_size: 512
    window: 16
    kernels: [5, 5, 3, 3, 3]
    pooling: none
    recurrent: true
    feature_dropout: 0
    dropout: 0.5  # ours
  train:
    optimiser: adam
    learning_rate: 0.0002
    schedule: warm_restarts
    weight_decay: 0
    label_smoothing: 0
    stop_on: loss  # then fine-tuning takes over, which stops on CIDEr
    restart_epochs: 2  # ours
    epochs: 30  # ours
    patience: 8  # ours
  finetune:
    decoders: all
    decoder_learning_rate: 0.0002
    encoder_learning_rate: 0.00001  # ours
    epochs: 14  # ours
    patience: 4  # ours
  caption: {beam: 2, length_penalty: 0}
