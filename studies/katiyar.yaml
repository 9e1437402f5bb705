# The paper gives no hyperparameters, so this study trains as params.yaml says.
title: "Katiyar and Borgohain, Tables I-IV: 27 encoders under NIC and soft attention"
encoders:
  - squeezenet1_0
  - shufflenet_v2_x1_0
  - mobilenet_v2
  - mnasnet1_0
  - densenet121
  - resnet18.tv_in1k
  - googlenet
  - densenet169
  - densenet201
  - resnet34
  - resnet50.tv_in1k
  - densenet161
  - inception_v4
  - resnet101
  - inception_resnet_v2
  - resnet152
  - alexnet
  - dpn131
  - resnext101_32x8d
  - nasnetalarge
  - legacy_senet154
  - polynet
  - wide_resnet101_2
  - vgg11_bn
  - vgg13_bn
  - vgg16_bn
  - vgg19_bn
decoders: [nic, attention]
recipe:
  model: {deep_output: false, attention_penalty: 1.0}  # as in its section III-C
rows: encoders
examples: 5
paper:
  figures: katiyar.csv
  source: >-
    Tables I and II of Katiyar and Borgohain, Comparative Evaluation of CNN Architectures for Image
    Caption Generation, on Flickr8k
