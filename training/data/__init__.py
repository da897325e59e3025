"""From shards to augmented batches of pairs."""
