title: "Gu et al.: the paper's window, their code's activation, and the language CNN alone"
extends: gu_flickr30k
decoders: [cnnl_rnn, oldest_first, square_gauss, no_cell]
variants:
  oldest_first: {decoder: cnnl_rnn, model: {alignment: oldest_first}}
  square_gauss: {decoder: cnnl_rnn, model: {activation: square_gauss}}
  no_cell: {decoder: cnnl_rnn, model: {recurrent: false}}
