title: "Gu et al., section 3.2: is a deeper language CNN better?"
extends: gu_flickr30k
decoders: [rnn, depth_1, depth_2, depth_3, depth_4, cnnl_rnn]
variants:
  depth_1: {decoder: cnnl_rnn, model: {kernels: [5]}}
  depth_2: {decoder: cnnl_rnn, model: {kernels: [5, 5]}}
  depth_3: {decoder: cnnl_rnn, model: {kernels: [5, 5, 3]}}
  depth_4: {decoder: cnnl_rnn, model: {kernels: [5, 5, 3, 3]}}
