title: "Gu et al., sections 3.2 and 4.3.1: does max-pooling hurt the language CNN?"
extends: gu_flickr30k
decoders: [cnnl_rnn, shallow, shallow_max, parallel_max]
variants:
  # Five layers leave two positions, which is next to nothing to pool. Two layers leave eight.
  shallow: {decoder: cnnl_rnn, model: {kernels: [5, 5]}}
  shallow_max: {decoder: cnnl_rnn, model: {kernels: [5, 5], pooling: max}}
  parallel_max: {decoder: cnnl_rnn, model: {kernels: [2, 3, 4, 5], pooling: parallel_max}}
