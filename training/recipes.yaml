# The values that `recipe` stands for in params.yaml, which describes each key.
# A run takes its recipe's values, then those for its method, then those for fine-tuning if it has weights.

paper:
  pairs.positive: transform
  model.backbone: resnet18
  model.weights: none
  train.method: simclr
  train.batch_size: 128
  train.images_per_object: 0
  train.optimiser: sgd
  train.lr: 0.08
  train.warmup: 0.05
  train.momentum: 0.9
  train.weight_decay: 1.0e-6
  train.zero_init: false
  train.frozen_norm: false
  train.max_drift: 0
  train.start_images: 0
  train.distil: 0
  train.head_layers: 2
  train.head_width: 512
  train.head_outputs: 128
  train.head_norm: false
  train.temperature: 0.1
  train.target_momentum: 0.9
  train.invariance: 25
  train.variance: 25
  train.covariance: 1
  augment.jitter: 0.8
  augment.brightness: 0.8
  augment.contrast: 0.8
  augment.saturation: 0.8
  augment.hue: 0.2
  augment.grayscale: 0.2
  augment.crop: 0
  augment.stretch: 0
  augment.shift: 0.11160714285714286  # 25 / 224
  augment.flip: 0.5
  augment.rotate: 0
  augment.paste: 0
  # The paper has neither of these. They change only what they need in order to learn.
  byol:
    train.head_norm: true
  vicreg:
    train.head_norm: true
    train.lr: 0.005

# What differs from paper.
tuned:
  train.optimiser: muon
  train.lr: 0.015
  train.weight_decay: 0.05
  train.zero_init: true
  train.head_layers: 0
  train.head_norm: true
  augment.brightness: 0.4
  augment.contrast: 0.4
  augment.saturation: 0.4
  augment.hue: 0.3
  augment.crop: 0.2
  augment.stretch: 0.33
  augment.shift: 0
  byol:
    train.lr: 0.008
  vicreg:
    train.lr: 0.008
    train.head_layers: 2
    train.head_outputs: 512

# What differs from tuned. It serves either recipe, as the paper starts from scratch.
fine-tuning:
  train.lr: 0.003
  train.weight_decay: 0
  train.zero_init: false
  train.frozen_norm: true
  train.max_drift: 0.03
  train.distil: 0.97
  augment.hue: 0.05
  # Their new heads pull the encoder the wrong way at first.
  byol:
    train.distil: 0.99
  vicreg:
    train.distil: 0.999

# What differs from paper under `task: objects`, whatever the profile's recipe.
objects:
  image_size: 160
  epochs: 12
  pairs.positive: object
  model.backbone: mobilenetv4_conv_small.e2400_r224_in1k
  model.weights: pretrained
  train.method: cosine_softmax
  train.batch_size: 32
  train.images_per_object: 32
  train.start_images: 1
  train.optimiser: adamw
  train.lr: 1.5e-4
  train.warmup: 0.1
  train.weight_decay: 0
  train.frozen_norm: true
  train.temperature: 0.0625
  # Colour and handedness tell objects apart, so these are mild.
  augment.jitter: 1
  augment.brightness: 0.3
  augment.contrast: 0.2
  augment.saturation: 0.15
  augment.hue: 0.01
  augment.grayscale: 0
  augment.flip: 0
  augment.shift: 0
  augment.crop: 0.8
  augment.stretch: 0.33
  augment.rotate: 30
  augment.paste: 0.6
