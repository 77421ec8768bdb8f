sampled_outputs: 2048
