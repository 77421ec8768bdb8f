sampled_outputs: 512
