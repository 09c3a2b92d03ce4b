"""Forward passes over many sentences: batching, log-probabilities and pooling."""
