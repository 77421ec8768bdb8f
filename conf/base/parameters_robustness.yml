robustness:
  data: {held_out: 1000, last: false, seed: 0}

  # What to repair in the training images.
  faults: [missing, spelling, duplicate, outlier, wrong_label]
  # The study of planted errors: its training images, and the budget that it attacks with.
  planted: {images: 4000, epsilon: 0.1}

  # Named as for the image pipeline. Set `train` to false for a model that is trained already.
  model:
    name: layerwatch.models.small_cnn:small_cnn
    train: true
    weights: null
    arguments: {}
    mean: null
    deviation: null
    store: data/06_models/networks

  training: {adam: true, epochs: 6, batch_size: 64, learning_rate: 0.004, max_shift: 1, seed: 0}

  # Each goes on from the plain network, and may change `training`. Set one to null to skip it.
  recipes:
    adversarial: {attacks: {linf: 0.2}}
    two_attacks: {attacks: {linf: 0.2, l2: 1.5}, steps: 3}
    curriculum: {attacks: {linf: 0.3}, curriculum: 0.8}
    noise: {noise: 0.5}
    corruptions: {corruptions: [rain, blur, exposure, rotation, noise]}
    semantic: {semantic: 0.5, steps: 3, training: {epochs: 3}}
    # The ramp suits images that are nearly black and white.
    certified: {certified: 0.32, ramp: [0.33, 0.67], training: {epochs: 25}}

  attacks:
    examples: 100
    budgets: {linf: [0.1, 0.2, 0.3], l2: [1, 2]}
    steps: 30
    restarts: 1
    queries: 100
    patch_share: 0.04
    latent_radii: [0.01, 0.1, 0.5]

  smoothing: {samples: 400, confidence: 0.999, radii: [0.5, 1]}
  reliability: {examples: 500, shots: [0, 1, 5]}

  audit:
    field: general
    checklist: null
    answers: null
    lifecycle: ${store:}/09_lifecycle/image/${run_env:}
    shift_report: ${store:}/08_reporting/image_shift/${run_env:}
