"""fairseq's Transformer checkpoints, read and run without fairseq."""
