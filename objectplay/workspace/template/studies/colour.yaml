# How much colour augmentation do these objects need? Whatever is not set here comes from params.yaml.
seeds: [0, 1, 2]

tables:
  colour:
    title: Colour augmentations
    settings:
      as in the recipe: {}
      no grayscale: {augment.grayscale: 0}
      no jitter: {augment.jitter: 0}
      neither: {augment.jitter: 0, augment.grayscale: 0}
      hue: {augment.hue: [0, 0.5]}
