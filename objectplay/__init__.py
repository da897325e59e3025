"""From videos of objects to WebDataset shards, an encoder and its evaluation."""
