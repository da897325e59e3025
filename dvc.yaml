# scan writes the files in stamps/, which hold what DVC cannot watch itself, such as a stage's code version.
# Each .objectplay-*.json records which files of its folder objectplay wrote, and so may replace.
stages:
  scan:
    desc: Check the parameters, find and inspect the videos, read the box files.
    cmd: objectplay stage scan
    always_changed: true
    outs:
      - data/build/manifest.json:
          persist: true
      - stamps:
          cache: false
          persist: true

  track:
    desc: Where the profile's boxes include auto, track the objects and write data/build/boxes.html.
    cmd: objectplay stage track
    deps:
      - data/build/manifest.json
      - stamps/track
    outs:
      - data/build/tracks.json:
          persist: true

  boxes:
    desc: Pick each rate's frames, interpolate and square their boxes, assign the split.
    cmd: objectplay stage boxes
    deps:
      - data/build/manifest.json
      - data/build/tracks.json
      - stamps/boxes
    params:
      - crops.rates
      - split
    outs:
      - data/build/boxes.parquet
      - data/counts.json:
          cache: false

  extract:
    desc: Decode each video once; crop, resize and encode.
    cmd: objectplay stage extract
    deps:
      - data/build/manifest.json
      - data/build/boxes.parquet
      - stamps/extract
    params:
      - crops.size
      - crops.quality
    outs:
      - data/build/crops
      - data/build/crops.parquet

  shard:
    foreach: ${crops.rates}
    do:
      desc: Pack the crops as WebDataset shards, a folder for each rate.
      cmd: objectplay stage shard --rate ${item}
      deps:
        - data/build/boxes.parquet
        - data/build/crops
        - data/build/crops.parquet
        - stamps/shard
      outs:
        - data/shards/${item}fps:
            persist: true
        # What pretrain depends on, under both ways to type the rate.
        - data/digests/${item}
        - data/digests/${item}.0

  pretrain:
    desc: Train an encoder.
    cmd: objectplay stage pretrain
    deps:
      - data/digests/${pairs.fps}
      - stamps/pretrain
    params:
      - profile
      - profiles.${profile}.image_size
      - profiles.${profile}.epochs
      - subset
      - pairs
      - model
      - train
      - augment
      - validate
    outs:
      - runs/pretrain/encoder.pt
      - runs/pretrain/head.safetensors
      - runs/pretrain/history.csv
      - runs/pretrain/pairs.png
      - runs/pretrain/run.json
      - runs/pretrain/.objectplay-pretrain.json
      - runs/pretrain/dvclive

  evaluate:
    desc: Score the frozen encoder on unseen objects. For the task objects, make a recogniser and score that.
    cmd: objectplay stage evaluate
    deps:
      - data/shards
      - runs/pretrain/encoder.pt
      - runs/pretrain/head.safetensors
      - runs/pretrain/run.json
      - stamps/evaluate
    params:
      - evaluate
      - validate
      - crops
      - split
      - profiles.${profile}
    outs:
      - results/provenance.json
      - results/predictions.csv
      - results/objects.csv
      - results/similarity.csv
      - results/confusion.png
      - results/neighbours.png
      - results/.objectplay-evaluate.json
      - runs/recogniser
    metrics:
      - results/metrics.json:
          cache: false

  report:
    desc: Draw the run's curves and accuracies, as a page and as figures and tables for a paper.
    cmd: objectplay stage report
    deps:
      - runs/pretrain/run.json
      - runs/pretrain/history.csv
      - results/provenance.json
      - results/metrics.json
      - results/objects.csv
      - results/similarity.csv
      - results/neighbours.png
      - stamps/report
    outs:
      - results/report.html:
          persist: true
      - results/report:
          persist: true
      - results/.objectplay-report.json:
          persist: true

  transfer:
    foreach: ${transfer.datasets}
    do:
      desc: Score the frozen encoder on another data set.
      cmd: objectplay stage transfer --dataset ${key}
      deps:
        - runs/pretrain/encoder.pt
        - runs/pretrain/run.json
        - stamps/transfer-${key}
      params:
        - transfer.head
        - transfer.seed
        - transfer.datasets.${key}
      outs:
        - results/transfer/${key}/provenance.json
        - results/transfer/${key}/predictions.csv
        - results/transfer/${key}/.objectplay-transfer.json
      metrics:
        - results/transfer/${key}/metrics.json:
            cache: false

# Here and not in its stage, so that `dvc exp show` puts the accuracy first.
metrics:
  - data/counts.json

plots:
  - loss:
      x: epoch
      y:
        runs/pretrain/history.csv: loss
  - runs/pretrain/dvclive/plots/metrics:
      x: step
      x_label: epoch
  - runs/pretrain/pairs.png
  - results/confusion.png
