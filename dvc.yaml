# docs/pipeline.md explains this graph.
# `persist` keeps DVC from emptying a folder. The stage replaces our own files in it, and no others.
stages:
  preflight:
    desc: Check the parameters; fingerprint what each stage's keys depend on.
    cmd: python stages/run.py preflight
    always_changed: true
    outs:
      - data/fingerprints: {persist: true}

  prepare:
    cmd: python stages/run.py prepare
    deps: [data/fingerprints/prepare.json]
    outs:
      - data/prepared: {persist: true}

  # The next four run for `encoder`, in data/run.
  extract: &extract
    matrix:
      encoder: ["${encoder}"]
    wdir: data/run
    cmd: python ../../stages/run.py extract ${item}
    deps:
      - ../fingerprints/encoders/${item.encoder}.json
      - ../prepared/images.json
    outs:
      - features/${item.encoder}.h5

  train: &train
    matrix:
      encoder: ["${encoder}"]
      decoder: ${decoders}
      seed: ${seeds}
    wdir: data/run
    cmd: python ../../stages/run.py train ${item}
    deps:
      - ../fingerprints/decoders/${item.decoder}.json
      - ../prepared/train.json
      - ../prepared/val.json
      - ../prepared/vocabulary.json
      - features/${item.encoder}.h5
    outs:
      - models/${item.encoder}/${item.decoder}/seed${item.seed}

  # There is no such stage while finetune.decoders is empty.
  finetune: &finetune
    matrix:
      encoder: ["${encoder}"]
      decoder: ${finetune.decoders}
      seed: ${seeds}
    wdir: data/run
    cmd: python ../../stages/run.py finetune ${item}
    deps:
      - ../fingerprints/encoders/${item.encoder}.json
      - ../fingerprints/finetune/${item.decoder}.json
      - ../prepared/images.json
      - ../prepared/train.json
      - ../prepared/val.json
      - ../prepared/vocabulary.json
      - features/${item.encoder}.h5
      - models/${item.encoder}/${item.decoder}/seed${item.seed}
    outs:
      - models/${item.encoder}/${item.decoder}/seed${item.seed}-tuned

  score: &score
    matrix:
      encoder: ["${encoder}"]
    wdir: data/run
    cmd: python ../../stages/run.py score ${item}
    deps:
      - ../fingerprints/score.json
      - ../prepared
      - features/${item.encoder}.h5
      - models/${item.encoder}
    outs:
      - results/${item.encoder}

  # The same for `compare`, in data/compare. What was done on one side is in the store for the other.
  compare_extract:
    <<: *extract
    wdir: data/compare
    matrix:
      encoder: ${compare}

  compare_train:
    <<: *train
    wdir: data/compare
    matrix:
      encoder: ${compare}
      decoder: ${decoders}
      seed: ${seeds}

  compare_finetune:
    <<: *finetune
    wdir: data/compare
    matrix:
      encoder: ${compare}
      decoder: ${finetune.decoders}
      seed: ${seeds}

  compare_score:
    <<: *score
    wdir: data/compare
    matrix:
      encoder: ${compare}

  # It has nothing to do unless a variant is an ensemble. The results change with their models.
  ensemble:
    cmd: python stages/run.py ensemble
    deps:
      - data/fingerprints/ensembles.json
      - data/prepared
      - data/run/results
      - data/compare/results
    outs:
      - data/ensembles: {persist: true}

  # It has nothing to do unless a variant is a file of captions, or a ready-made captioner.
  outside:
    cmd: python stages/run.py outside
    deps: [data/fingerprints/outside.json, data/prepared]
    outs:
      - data/outside: {persist: true}

  # Further seeds for the rows that validation leaves in the race, or a model of all the photos.
  follow_up:
    cmd: python stages/run.py follow_up
    deps:
      - data/fingerprints/follow_up.json
      - data/prepared
      - data/run/results
      - data/compare/results
      - data/outside
    outs:
      - data/follow_up: {persist: true}

  report:
    cmd: python stages/run.py report
    deps:
      - data/fingerprints/report.json
      - data/prepared
      - data/run/results
      - data/compare/results
      - data/ensembles
      - data/outside
      - data/follow_up
    metrics:
      - metrics/scores.json: {cache: false, persist: true}
    outs:
      - metrics/report.html: {persist: true}  # in DVC's cache and not in git, since it holds photos
      - metrics/analysis.json: {cache: false, persist: true}
      - metrics/paper: {cache: false, persist: true}
      - metrics/comparison.csv: {cache: false, persist: true}
      - metrics/comparison.md: {cache: false, persist: true}
      - metrics/curves.csv: {cache: false, persist: true}
      - metrics/parameters.png: {cache: false, persist: true}
      - metrics/provenance.json: {cache: false, persist: true}

plots:
  - Validation CIDEr:
      template: stages/curves.vega.json
      x: epoch
      y: {metrics/curves.csv: val_cider}
  - Validation loss:
      template: stages/curves.vega.json
      x: epoch
      y: {metrics/curves.csv: val_loss}
  - Training loss:
      template: stages/curves.vega.json
      x: epoch
      y: {metrics/curves.csv: train_loss}
  - metrics/parameters.png
