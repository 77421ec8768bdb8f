# auto, cpu, cuda or cuda:1
device: auto

image:
  data:
    # Images kept from training, for references and test pools; null keeps them all.
    held_out: 3000
    seed: 0

  # With no name, a ResNet-18 is trained. docs/template.md shows how to name your own.
  model:
    name: null
    weights: null
    arguments: {}
    mean: null
    deviation: null
    store: data/06_models/networks

  training:
    width: 16
    epochs: 15
    batch_size: 128
    learning_rate: 0.1
    weight_decay: 0.0005
    max_shift: 2
    mirror: false
    seed: 0

  detector:
    alpha: 0.05
    seed: 0
    layers: null

  # `name/family` is scored on that family of shifts alone, and reported as `name`.
  # Set an entry to null to switch it off.
  methods:
    default: {method: default}
    default_blind/noise: {method: default, leave_out: [noise, dead_pixels, compression]}
    default_blind/geometry: {method: default, leave_out: [warp, orientation, blur, sharpen, compression]}
    # No corruption changes the class balance.
    default_blind/balance: {method: default}
    default_inner: {method: default, input_summaries: false}
    ks_boost: {method: ks_boost}
    ks_boost_gn: {method: ks_boost, train_on: [noise]}
    ks_boost_img: {method: ks_boost, train_on: [warp, orientation]}
    bbsd: {method: bbsd}
    bbsd_full: {method: bbsd_full}
    msp: {method: msp}
    max_logit: {method: max_logit}
    odin: {method: odin}

  saved_method: default
  baseline: bbsd

  shifts:
    largest_epsilon: 1.0
    store: data/02_intermediate/attacks

  # A shift is harmful if it costs more accuracy than this.
  harm_tolerance: 0.02
  # For the report's table of a monitor's delays.
  false_alarm_every: 100000

  # Traffic in runs. `writers` needs mnist/train_writers.npz in LAYERWATCH_DATA.
  traffic: {writers: false, references: 2, windows: 40, seed: 1}

  # Smaller than the full protocol, so that the run takes under three minutes.
  protocol:
    reference_size: 1500
    splits: 3
    windows: 15
    clean_windows: 2000
    sizes: [10, 20, 50, 100, 200, 500, 1000, 10000]
    deltas: [0.1, 0.5, 1.0]
    permutations: 199
    seed: 1
