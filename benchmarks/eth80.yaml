# The study whose results stand in docs/results.md. It needs a profile for ETH-80.
seeds: [0, 1]
base:
  recipe: paper
  pairs.positive: transform
  pairs.fps: 3
  pairs.gap: any
  pairs.mode: range
  train.method: simclr
  image_size: 32
  epochs: 60

tables:
  pairings:
    title: What counts as the same thing
    settings: &pairings
      self: {pairs.positive: self}
      transform: {}
      object: {pairs.positive: object}
      class: {pairs.positive: class}
      supervised: {train.method: supervised}
      untrained: {epochs: 0}
  gaps:
    title: Time between the two views
    settings:
      self: {pairs.positive: self}
      transform: {}
      fixed: {pairs.mode: fixed, pairs.gap: [0, 0.33, 1]}
      range: {pairs.mode: range, pairs.gap: [0, 0.33, 1]}
  video-negatives:
    title: Negatives from the anchor's own video
    settings:
      keep: {}
      ignore: {train.false_negatives: ignore}
  class-negatives:
    title: Negatives from the anchor's own class
    settings:
      keep: {pairs.positive: class}
      ignore: {pairs.positive: class, train.false_negatives: ignore}
  transfer:
    title: Other data sets
    transfer: true
    settings: *pairings
