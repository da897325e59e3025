"""The pretrain stage: the loop, checkpoints and several processes."""
