image:
  data: {held_out: 20000}
  training: {width: 64, epochs: 15, batch_size: 256, learning_rate: 0.2, weight_decay: 0.001, mirror: true}
  shifts: {largest_epsilon: 0.1}
  protocol: {reference_size: 10000, splits: 5, windows: 30, permutations: 399}
