"""From videos and boxes to shards."""
