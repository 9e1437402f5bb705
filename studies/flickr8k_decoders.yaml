# With the default recipe. It reuses the features and two models of the study best_dinov2.
title: "Four decoders on DINOv2-B"
encoders: ["hf:facebook/dinov2-base"]
decoders: [nic, attention, cnnl_rnn, transformer]
