"""From shards to an encoder and its accuracy."""
