"""Videos and boxes to shards: scan, boxes, extract, shard."""
