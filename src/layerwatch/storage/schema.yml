# Format 2 of Layerwatch's files; docs/format.md describes the container.
#
# A record's name and `fields` are the format: changing either needs a new version and a migration.
# `python` names the class that holds the record today, and `renamed` maps fields to attributes of
# another name. Those two may change freely.
#
# Types are none, bool, int, float, str, tensor, array, any, a record's or a union's name, and
# list[T], tuple[T] and dict[T], whose keys are text. "A | B" allows either.

unions:
  method: default_method | ks_boost_method | baseline_method
  aggregator: permutation_test | boosted_ks | bonferroni_ks
  sensors: channel_summaries | sampled_outputs | token_outputs | output_scores
  estimator: accuracy_estimator | many_class_estimator | many_label_estimator | error_estimator
  preview: array | str | dict[str]

records:
  # A detector.
  detector:
    python: detectors.fitted.FittedDetector
    fields:
      settings: settings
      model: str | none
      identity: identity
      form: input_form
      aggregator: aggregator
      calibration: calibration
      effect_scale: effect_scale
      tokenizer: tokenizer | none
      preparation: preparation | none
      accuracy: estimator | none
      levels: levels | none
      targets: adaptation_targets | none
      balance: class_balance | none
      profile: profile | none
      layout: layout | none
  settings:
    python: detectors.fitted.Settings
    fields:
      method: method
      alpha: float
      seed: int
      layers: list[str] | none
      batch_size: int | none
      kind: str | none
      output: str | none
      has_forward: bool
      has_processor: bool
      autocast: str | none
  identity:
    python: activations.identity.Identity
    fields:
      name: str
      weights: dict[tuple[str]]
      layers: dict[str]
  input_form:
    python: inputs.form.InputForm
    renamed: {kind: kind_name}
    fields:
      kind: str
      main: str
      shape: tuple[int]
      number_type: str
      ranks: dict[int]
      time_first: bool
      batch_size: int
      sides: dict[int]
      padding: padding | none
      fills: tensor | none
  padding:
    python: inputs.padding.Padding
    fields:
      main: str
      key: str
      axes: tuple[int]
      marks: str
      felt: bool
      following: list[str]
      source: str | none
  calibration:
    python: detectors.calibration.Calibration
    fields:
      evidence: tensor
      groups: tensor | none
      seen: tensor
      run_length: float
      repeats: repeat_rates
  repeat_rates:
    python: detectors.repeats.RepeatRates
    fields: {prints: tensor, rates: tensor, other: float}
  effect_scale:
    python: detectors.effect.EffectScale
    fields: {mean: tensor, scale: tensor, weights: tensor, clean: tensor, size: int, largest: bool}
  tokenizer:
    python: activations.text.StoredTokenizer
    fields: {definition: str, pad_token: str | none, eos_token: str | none, model_max_length: float}
  preparation:
    python: files.preparation.Preparation
    fields:
      size: int | none
      channels: int | none
      mean: tuple[float]
      deviation: tuple[float]
      columns: list[str] | none
      sample_rate: int | none
  layout:
    python: inputs.layout.Layout
    fields:
      columns: list[column]
      left_out: dict[str]
      ids: str | none
      text: str | none
      predictions: list[str]
      are_chances: bool
      is_input: bool
      by_place: bool
  column:
    python: inputs.layout.Column
    fields:
      name: str
      role: str
      width: int
      labels: dict[str]
      written: str | none
      since: str | none
      centre: float
      scale: float
  profile:
    python: detectors.changes.profile.Profile
    fields:
      groups: dict[histograms]
      vocabulary: vocabulary | none
      dependence: float
      pixels: tensor | none
      ordinary: list[preview]
      rows: list[int]
  histograms:
    python: detectors.changes.profile.Histograms
    fields: {columns: "list[column]", bins: bins, counts: tensor, inflation: tensor, sample: tensor}
  bins:
    python: statistics.histograms.Bins
    fields: {edges: tensor}
  vocabulary:
    python: detectors.changes.vocabulary.Vocabulary
    fields: {counts: "dict[int]", rare: int, texts: int, total: int}
  error_estimator:
    python: detectors.accuracy.regression.ErrorEstimator
    fields:
      <<: &estimator
        reference: float
        reference_f1: float | none
        size: int
        scale: float
        threshold: float | none
        most_entropy: float | none
        may_doubt: bool
      probe: list[tensor]
      reads_input: bool
      errors: tensor
      unit: float
  many_class_estimator:
    python: detectors.accuracy.many_classes.ManyClassEstimator
    fields: {<<: *estimator, classes: int, blend: tensor}
  many_label_estimator:
    python: detectors.accuracy.many_labels.ManyLabelEstimator
    fields: {<<: *estimator, gives_chances: bool, rates: tensor, blend: tensor}
  accuracy_estimator:
    python: detectors.accuracy.classes.ClassEstimator
    fields:
      <<: *estimator
      opinions: list[second_opinion]
      reads_input: bool
      prior: tensor
      usual: tensor
      spread: tensor
  second_opinion:
    python: detectors.accuracy.probes.SecondOpinion
    fields:
      probe: list[tensor]
      blend: tensor
  adaptation_targets:
    python: detectors.adaptation.targets.Targets
    fields:
      taps: list[tap]
      moments: tensor
      counts: tensor
      origin: tensor
      centres: tensor | none
      confidence: float
      donors: tensor | none
  class_balance:
    python: detectors.balance.ClassBalance
    fields:
      prior: tensor
      size: int
      names: list[str] | none
  levels:
    python: detectors.cautions.Levels
    fields: {low: float, high: float, doubt: float, doubt_variance: float}

  # Sensors. Their formulas are part of the format too.
  tap:
    python: activations.taps.Tap
    fields:
      layer: str
      call: int
      example_axis: int
      channel_axis: int
      shape: tuple[int]
  channel_summaries:
    python: activations.channel_summaries.ChannelSummaries
    fields:
      taps: list[tap]
      logits: tap | none
      input_width: int
      meaning: str
  sampled_outputs:
    python: activations.sampled_outputs.SampledOutputs
    fields:
      taps: list[tap]
      positions: list[tensor]
  token_outputs:
    python: activations.token_outputs.TokenOutputs
    fields: {channels: sampled_outputs, low: tensor | none, step: tensor | none, log_p: tensor | none}
  output_scores:
    python: activations.output_scores.OutputScores
    fields:
      logits: tap
      scores: tuple[str]
      meaning: str

  # Methods, each with its aggregator.
  default_method:
    python: detectors.default.method.Default
    fields:
      leave_out: tuple[str]
      input_summaries: bool
      without_statistics: tuple[str]
  permutation_test:
    python: detectors.default.aggregator.PermutationTest
    fields:
      sensors: channel_summaries
      columns: tensor
      scorer: scorer
      weights: dict[float]
      signatures: signatures | none
  signatures:
    python: detectors.default.resemblance.Signatures
    fields: {axes: tensor}
  scorer:
    python: detectors.default.scorer.Scorer
    fields:
      whitenings: dict[whitening]
      recognizer: recognizer | none
      novelty: novelty | none
      common_classes: list[int]
      cells: bins | none
      nullable: int
      directions: directions | none
  directions:
    python: detectors.default.directions.Directions
    fields: {mean: tensor, axes: tensor}
  novelty:
    python: detectors.default.novelty.Novelty
    fields:
      mean: tensor
      axes: tensor
      known: tensor
      centres: tensor
      levels: tensor
      whitening: tensor
      weights: tensor
      offset: float
      lead: float
  whitening:
    python: detectors.default.whitening.Whitening
    fields: {mean: tensor, scale: tensor, axes: tensor}
  recognizer:
    python: detectors.default.recognizer.Recognizer
    fields:
      corruptions: list[str]
      weights: list[tensor]
  ks_boost_method:
    python: detectors.ks_boost.method.KsBoost
    fields:
      sensors: int | none
      keep: int
      train_on: tuple[str] | none
      training_windows: int
      trees: int
  boosted_ks:
    python: detectors.ks_boost.aggregator.BoostedKs
    fields:
      sensors: sampled_outputs | token_outputs
      columns: tensor
      trees: trees
      importance: dict[float]
  trees:
    python: detectors.ks_boost.trees.Trees
    fields: {features: tensor, borders: tensor, leaves: tensor}
  baseline_method:
    python: detectors.baselines.Baseline
    fields: {name: str, score: str, equal_sizes: bool}
  bonferroni_ks:
    python: detectors.baselines.BonferroniKs
    fields: {sensors: output_scores, columns: tensor, equal_sizes: bool}

  # The answer to a test, an alarm or a check.
  result:
    python: detectors.result.Result
    fields: &result
      shifted: bool
      method: str
      model: str | none
      time: str
      alpha: float | none
      p_value: float | none
      effect: float | none
      layers: dict[float]
      input_evidence: float | none
      columns: dict[float]
      left_out: dict[str]
      changes: list[change]
      rising_words: dict[list[float]]
      falling_words: dict[list[float]]
      independent: int
      scores: array
      suspects: list[int]
      suspect_scores: list[float]
      suspect_names: list[str]
      suspect_groups: list[int]
      previews: list[preview]
      ordinary: list[preview]
      resembles: str | none
      accuracy: accuracy_estimate | none
      class_shares: array | none
      class_changes: dict[list[float]] | none
      cautions: list[str]
  alarm:
    python: detectors.result.Alarm
    fields: {<<: *result, at: int, began: int}
  change:
    python: detectors.changes.change.Change
    fields:
      name: str
      subject: str
      evidence: float
      summary: str
      labels: list[str]
      before: list[float]
      after: list[float]
      ranges: int
  accuracy_estimate:
    python: detectors.accuracy.estimate.AccuracyEstimate
    fields:
      value: float
      low: float
      high: float
      reference: float
      harmful: bool | none
      metric: str
      f1: float | none
      reference_f1: float | none

  # The state of a monitor, and of the scheduled check.
  stream_state:
    python: detectors.stream.state.StreamState
    fields:
      detector: str | none
      guarantee: guarantee | none
      sums: shiryaev_roberts | none
      examples: int
      read: int
      counted: int
      last_read: int
      alarms: int
      run_length: float
      recent: batch | none
      inputs: recent_inputs
      suspects: suspects
      episode: episode | none
      aftermath: aftermath | none
  recent_inputs:
    python: detectors.repeats.RecentInputs
    fields:
      prints: array
      counted_at: array
      streak: tuple[int]
      since: int
      reported: bool
  episode:
    python: detectors.stream.state.Episode
    fields: {sums: shiryaev_roberts, readings: batch, suspects: suspects, frozen: bool}
  aftermath:
    python: detectors.stream.state.Aftermath
    fields:
      confirmed: int
      wait: int
      since: int | none
      sample: tensor | none
      sums: shiryaev_roberts | none
  guarantee:
    python: detectors.stream.sequential_test.Guarantee
    fields: {false_alarm_every: float, block: int}
  shiryaev_roberts:
    python: statistics.sequential.ShiryaevRoberts
    fields:
      log_sums: tensor
      rises: tensor
      starts: tensor
      last: int
  suspects:
    python: detectors.suspects.Suspects
    fields:
      scores: tuple[float]
      examples: tuple[batch]
  batch:
    python: inputs.batch.Batch
    fields:
      tensors: dict[tensor]
      rows: tensor
      corruption: str | none
      texts: list[str] | none
  check_state:
    python: lifecycle.testing.CheckState
    fields:
      receipts: dict[receipt]
      version: str | none
      stream: stream_state
      recent: image_set | text_set | none
      shift: dict[any] | none
      segments: dict[int]
      folder: str | none
  receipt:
    python: lifecycle.receipts.FirstReceipt
    fields: {stamp: str, size: int, sha256: str, examples: int}
  image_set:
    python: files.image_sets.ImageSet
    fields: {images: tensor, labels: tensor}
  text_set:
    python: files.text_sets.TextSet
    fields:
      sources: list[str]
      targets: list[str]

  # What one stage of a pipeline hands to the next. A run makes these again, so they are not migrated.
  fitting:
    python: detectors.fitting.Fitting
    fields:
      methods: dict[method]
      settings: settings
  readings:
    python: detectors.method.Readings
    fields:
      form: input_form
      sensors: sensors
      fit: tensor
      calibration: tensor
      corrupted: dict[tensor]
      rows: dict[tensor]
      groups: tensor | none
      seen: tensor
      run_length: float
      repeats: repeat_rates
      truth: tensor | none
      preparation: preparation | none
      class_names: list[str] | none
      targets: adaptation_targets | none
      profile: profile | none
  corrupted:
    python: detectors.fitting.Corrupted
    fields:
      readings: readings
      batches: list[batch]
  protocol:
    python: studies.suite.Protocol
    fields:
      reference_size: int
      splits: int
      windows: int
      clean_windows: int
      sizes: tuple[int]
      deltas: tuple[float]
      permutations: int
      seed: int
  image_suite:
    python: studies.suite.Suite
    fields:
      versions: dict[tensor]
      labels: tensor
      shifts: list[shift]
  shift:
    python: studies.suite.Shift
    fields: {name: str, version: str, family: str, knock_out: bool, only_zero: bool}
  text_suite:
    python: studies.text_suite.TextSuite
    fields:
      versions: dict[text_set]
