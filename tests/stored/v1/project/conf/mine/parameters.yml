image:
  data:
    held_out: 600
  detector:
    layers:
    - '6'
  model:
    arguments:
      filters: 2
    name: layerwatch.models.small_cnn:small_cnn
    weights: first.lw
lifecycle:
  image:
    checking:
      settle_seconds: 0
    retraining:
      batch_size: 64
      epochs: 3
      max_shift: 0
