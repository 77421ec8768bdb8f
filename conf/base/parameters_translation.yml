translation:
  data:
    lines_a_shift: 10000
    # The set `length_matched` is drawn from these.
    match_lengths: [rocs_mt, wmt22_social]
    seed: 0

  # hf:NAME, hf:FOLDER or fairseq:CHECKPOINT. With no name, a small Transformer is trained.
  model:
    name: hf:google-t5/t5-small
    prompt: "translate English to German: "
    weights: null
    arguments: {}

  training:
    language: ru
    store: data/06_models/networks
    merges: 6000
    width: 192
    hidden: 512
    heads: 4
    encoder_layers: 4
    decoder_layers: 2
    dropout: 0.1
    epochs: 8
    batch_size: 64
    learning_rate: 0.003
    weight_decay: 0.1
    label_smoothing: 0
    seed: 0

  detector:
    alpha: 0.05
    seed: 0
    layers: null

  methods:
    default: {method: default}
    default_blind: {method: default, leave_out: [letter_case, typos, punctuation, fragment, symbols]}
    ks_boost: {method: ks_boost, sensors: null}

  saved_method: default
  baseline: beam

  # Only these lines are translated; `none` is the clean set.
  beam:
    reference_size: 500
    lines: {none: 1500, rocs_mt: 520, wmt22_social: 520}

  # BLEU and chrF against the probability of shuffling, with a beam of this width.
  quality:
    probabilities: [0, 0.05, 0.15, 0.3, 0.5]
    lines: 200
    width: 1

  # Traffic in document order. Without `real` documents, `block` consecutive lines stand for one.
  traffic: {real: true, references: 3, seed: 1}
  documents: {block: 20, windows: 40}

  protocol:
    reference_size: 8000
    splits: 5
    windows: 30
    clean_windows: 2000
    sizes: [10, 20, 50, 100, 200, 500, 1000, 10000]
    deltas: [0.1, 0.5, 1.0]
    permutations: 199
    seed: 1
