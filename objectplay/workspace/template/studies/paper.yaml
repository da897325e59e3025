# The four tables of Sanyal et al., "A Computational Account Of Self-Supervised Visual Learning
# From Egocentric Object Play". Whatever is not set here comes from params.yaml.
seeds: [0, 1]

# What every setting starts from.
base:
  recipe: paper
  pairs.positive: transform
  pairs.fps: 1
  pairs.gap: any
  pairs.mode: range
  train.method: simclr

# The motions that share a panel in the plots of feature similarity.
motions:
  rotation: [rxplus, rxminus, ryplus, ryminus, rzplus, rzminus]

tables:
  1:
    title: Pairings, at 1 fps
    settings: &pairings
      self: {pairs.positive: self}
      transform: {}
      object: {pairs.positive: object}
      class: {pairs.positive: class}
      supervised: {train.method: supervised}
    reference:
      source: toybox
      label: Authors, from their repository
      top1: {self: 46.5, transform: 73.8, object: 71.9, class: 69.1, supervised: 73.6}
  2:
    title: Gaps, at 1 fps
    settings:
      fixed: {pairs.mode: fixed, pairs.gap: [0, 2, 4, 6, 8, 10]}
      range: {pairs.mode: range, pairs.gap: [0, 2, 4, 6, 8, 10]}
  3:
    title: Gaps, at 3 fps
    settings:
      self: {pairs.fps: 3, pairs.positive: self}
      transform: {pairs.fps: 3}
      fixed: {pairs.fps: 3, pairs.mode: fixed, pairs.gap: [0, 0.67, 1.33, 2, 2.67, 3.33]}
      range: {pairs.fps: 3, pairs.mode: range, pairs.gap: [0, 0.67, 1.33, 2, 2.67, 3.33]}
  4:
    title: Transfer of the encoders of Table 1
    transfer: true
    settings: *pairings
