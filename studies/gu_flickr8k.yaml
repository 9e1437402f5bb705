# Half the paper's width, a frozen encoder and a short recipe, so that two CPU cores can run it.
title: "Gu et al., Table 2, on a CPU: each cell with and without the language CNN"
encoders: [vgg16]
decoders: [rnn, cnnl_rnn, one_word, rhn, cnnl_rhn, lstm, cnnl_lstm, gru, cnnl_gru]
seeds: [0, 1, 2]
variants:
  # All of cnnl_rnn, but its CNN reads only the last word.
  one_word: {decoder: cnnl_rnn, model: {window: 1, kernels: [1]}}
contrasts:
  - [cnnl_rnn, rnn]
  - [cnnl_rhn, rhn]
  - [cnnl_lstm, lstm]
  - [cnnl_gru, gru]
  - [one_word, rnn]
  - [cnnl_rnn, one_word]
recipe:
  train: {epochs: 4, label_smoothing: 0.1}
  caption: {beam: 2}
paper:
  figures: gu_flickr30k.csv
  source: Table 2 of Gu et al., An Empirical Study of Language CNN for Image Captioning, on Flickr30k
