# Which block of `profiles` to use. This is the one edit that moves to real data.
profile: demo

# What goes with a data set. Copy a block for your own.
profiles:
  demo:
    # classes: name the class of objects never seen, as in the paper. objects: tell the filmed objects apart.
    task: classes
    # The video folder. data/demo is rendered when it is first needed.
    videos: data/demo
    # The box files. For videos without any: auto, which tracks each object, or whole.
    boxes:
      - data/demo/boxes.csv
    # Videos to leave out, as glob patterns on their path within the video folder.
    exclude: []
    # Who made the videos, for the shards' data card. It may be left out.
    credit: Toys rendered by objectplay.
    # The side of the images that the network sees, in pixels.
    image_size: 32
    # Passes over the training images. 0 gives the untrained baseline.
    epochs: 30
    # What `recipe` stands for below: tuned, or paper, which a profile without this key gets too.
    recipe: tuned
  toybox:
    # The folder that holds animals/, households/ and vehicles/.
    videos: data/toybox
    # The two published box files.
    boxes:
      - data/toybox/toybox_fps1_1080p_rot_bbox.csv
      - data/toybox/toybox_fps1_1080p_hodge_bbox.csv
    # With one archive only, name the other two: ["households/*", "vehicles/*"].
    exclude: []
    # As in the paper.
    image_size: 224
    # The authors' code has 50, 80 and 200.
    epochs: 100
    recipe: paper

crops:
  # Samples a second, as a list. Each rate gets its own shards. Toybox allows 1, 2, 3 and 6.
  rates: [1, 3]
  # The side of the stored crops, in pixels.
  size: 224
  # JPEG quality, 1 to 100.
  quality: 95

# Only where the box files give no split.
split:
  # The share of each class's objects that is kept for testing; at least one object.
  # The task objects holds out a video of each object instead, or this share of its only one.
  test_fraction: 0.1
  # Picks the test objects, or videos.
  seed: 0

# Train on part of the training objects. It needs no new shards, and the test objects stay as they are.
subset:
  # all, or a number. With one seed, a smaller subset lies within a larger one.
  objects_per_class: all
  videos_per_object: all
  # all, or a list such as [rxplus, rxminus].
  motions: all
  # Picks the objects and videos: a number, or train for train.seed.
  seed: train

# From here on, `recipe` is the value that the profile's recipe and task give. Any other value wins over it.
pairs:
  # The positive is the same frame (self), or another frame of the same
  # video (transform, as in paper and tuned), object (object) or class (class).
  positive: recipe
  # Which shards to train on: one of crops.rates.
  fps: 1
  # Seconds between the two frames of a transform pair, or any.
  gap: any
  # Exactly the gap (fixed), or at most the gap (range).
  mode: range

model:
  # resnet18 (torchvision's, as in paper and tuned), or the name of any model of timm.
  backbone: recipe
  # none (as in paper and tuned), pretrained (from the Hugging Face hub), or the folder of an earlier run.
  weights: recipe

train:
  # simclr (as in paper and tuned), byol, vicreg, supervised (by class) or cosine_softmax (by object).
  method: recipe
  # Sets the first weights, the pairs and the augmentations.
  seed: 0
  # Pairs in a step, over all devices together.
  batch_size: recipe
  # 0: an epoch is one pass over the images. Otherwise it draws so many of each object.
  images_per_object: recipe
  # sgd, adamw or muon.
  optimiser: recipe
  # The peak learning rate.
  lr: recipe
  # The share of the steps in which the rate rises to its peak. A cosine follows.
  warmup: recipe
  momentum: recipe
  weight_decay: recipe
  # true: each block of a new resnet18 starts with one of its two branches at zero.
  zero_init: recipe
  # true: the encoder's batch norm keeps the statistics that it starts with.
  frozen_norm: recipe
  # How far each of the encoder's tensors may move from its first value, as a share of its norm. 0: no limit.
  max_drift: recipe
  # The saved encoder is a mean of the trained and the first one, which counts as so many images an object.
  start_images: recipe
  # With pretrained weights: the share of the loss that keeps the features near those weights' own.
  distil: recipe
  # The projection head: its linear layers, their hidden and last widths, and whether it has batch norm.
  head_layers: recipe
  head_width: recipe
  head_outputs: recipe
  head_norm: recipe
  # simclr and cosine_softmax: the temperature of the loss.
  temperature: recipe
  # simclr: keep, as in the paper, or ignore the negatives from the anchor's own video, object or class.
  false_negatives: keep
  # byol: the share of its own weights that the target network keeps in each step.
  target_momentum: recipe
  # vicreg: the weights of the loss's three terms.
  invariance: recipe
  variance: recipe
  covariance: recipe

# 0 turns each off.
augment:
  # The chance of colour jitter, and its four strengths as torchvision's ColorJitter takes them.
  jitter: recipe
  brightness: recipe
  contrast: recipe
  saturation: recipe
  hue: recipe
  # The chance of grayscale.
  grayscale: recipe
  # A random resized crop: the most of the area that it cuts away, and of change to the aspect ratio.
  crop: recipe
  stretch: recipe
  # The furthest shift, as a share of the side. Black fills in.
  shift: recipe
  # The chance of a horizontal flip.
  flip: recipe
  # The largest rotation, in degrees.
  rotate: recipe
  # The chance that the object is cut out by its mask, and pasted small on a synthetic background.
  paste: recipe

evaluate:
  # The share of the training images whose labels the linear probe sees.
  label_fraction: 0.1
  # How many labelled subsets to average over.
  repeats: 5
  # Picks the subsets and their augmentations.
  seed: 0

transfer:
  # The classifier on the frozen encoder: mlp, as in the paper, or linear.
  head: mlp
  # Picks the validation images, the augmentations and the head's first weights.
  seed: 0
  # A stage for each, as name: path. For example {cifar10: data/cifar-10-batches-py}.
  datasets: {}

# true: hold some training objects out of all training and score on them, for tuning.
validate: false

# How many local devices pretrain uses. Changing it reruns nothing.
devices: 1

# none, or the address of a Dask scheduler that scans, tracks and extracts. Changing it reruns nothing.
cluster: none
