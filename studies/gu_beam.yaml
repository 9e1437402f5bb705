# After gu_flickr30k with the same options, this trains nothing.
title: "Gu et al., Figure 4: the size of the beam"
extends: gu_flickr30k
decoders: [cnnl_rhn, cnnl_lstm]
beams: [1, 2, 3, 4, 5]
