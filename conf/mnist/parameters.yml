image:
  data: {held_out: 20000}
  training: {width: 64, epochs: 3, batch_size: 256, max_shift: 1}
  protocol: {reference_size: 10000, splits: 5, windows: 30, permutations: 399}
  traffic: {writers: true, references: 10}

robustness:
  data: {held_out: 10000, last: true}
  planted: {images: 12000}
  training: {epochs: 1, batch_size: 128}
  recipes:
    certified: {training: {epochs: 50, learning_rate: 0.003}}
  attacks: {examples: 200}
