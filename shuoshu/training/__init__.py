"""From shards to a model folder. `loop` is the place to start reading."""
