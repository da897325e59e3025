# Recipes, methods and starts, as docs/results.md has them. It needs a profile for ETH-80.
seeds: [0, 1, 2]
base:
  pairs.positive: transform
  pairs.fps: 3
  pairs.gap: any
  pairs.mode: range
  train.method: simclr
  recipe: tuned
  image_size: 32
  epochs: 11

tables:
  scratch:
    title: From scratch, at 32 px
    settings:
      paper, 60 epochs: {recipe: paper, epochs: 60}
      tuned: {epochs: [11, 45, 52]}
      method: {train.method: [byol, vicreg, supervised]}
      untrained: {recipe: paper, epochs: 0}
  pretrained:
    title: From pretrained weights
    settings:
      ResNet-18: {model.weights: pretrained, image_size: 64, epochs: 0, train.seed: 0}
      ResNet-18, fine-tuned: {model.weights: pretrained, image_size: 64, epochs: 10}
      ResNet-18 at 224 px: {model.weights: pretrained, image_size: 224, epochs: 0, train.seed: 0}
      DINOv2-S: {model.weights: pretrained, model.backbone: vit_small_patch14_dinov2, epochs: 0, train.seed: 0}
