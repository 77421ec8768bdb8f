image:
  data: {held_out: 20000}
  training: {width: 64, epochs: 15, batch_size: 256, learning_rate: 0.2, weight_decay: 0.001, mirror: true}
  shifts: {largest_epsilon: 0.1}
  protocol: {reference_size: 10000, splits: 5, windows: 30, permutations: 399}

robustness:
  data: {held_out: 20000}
  # With no repairs and the image track's settings, this is that track's network.
  faults: []
  model: {name: null}
  training: {adam: false, width: 64, epochs: 15, batch_size: 256, learning_rate: 0.2, weight_decay: 0.001, max_shift: 2, mirror: true}
  planted: {images: 2000, epsilon: 0.008}
  # Attacks in training multiply its time, so they are left to a machine with a GPU.
  recipes:
    adversarial: null
    two_attacks: null
    curriculum: null
    noise: null
    semantic: null
    certified: null
    # Snow, fog, compression and viewpoint stay unseen.
    corruptions:
      corruptions: [rain, blur, exposure, rotation, noise, colour, sharpen, occlusion]
      training: {epochs: 14, learning_rate: 0.1}
  attacks: {examples: 40, budgets: {linf: [0.004, 0.016], l2: [0.25]}, steps: 15, queries: 30, latent_radii: [0.1]}
  reliability: {examples: 2000}
