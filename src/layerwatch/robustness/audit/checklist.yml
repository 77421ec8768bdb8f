# A "no" costs the question's weight in the chosen field. `evidence` questions are answered from
# the project's outputs, and the others from the user's answers.
fields: [general, medical, transport, finance]

questions:
  shift_monitored:
    question: Is new data checked for shift?
    evidence: true
    remedy: Deliver data to the arrivals folder, and run `layerwatch serve`.
    weights: {general: 10, medical: 10, transport: 10, finance: 10}
  runs_logged:
    question: Are runs logged?
    evidence: true
    remedy: Run the pipelines and checks as flows, which keep a history.
    weights: {general: 6, medical: 8, transport: 8, finance: 10}
  false_alarms_measured:
    question: Have the detector's power and false alarms been measured?
    evidence: true
    remedy: Run the pipeline image_shift or translation_shift.
    weights: {general: 4, medical: 5, transport: 5, finance: 4}
  can_roll_back:
    question: Are versions kept, so that one can be rolled back?
    evidence: true
    remedy: Promote networks through the retraining flow, and keep the earlier versions.
    weights: {general: 6, medical: 6, transport: 8, finance: 6}
  data_clean:
    question: Was the training data cleaned?
    evidence: true
    remedy: Train through the pipeline robustness or the retraining flow, and review the suspects that they list.
    weights: {general: 8, medical: 10, transport: 6, finance: 8}
  robustness_measured:
    question: Was robustness to attacks measured?
    evidence: true
    remedy: Run the pipeline robustness on this model.
    weights: {general: 6, medical: 5, transport: 10, finance: 8}
  withstands_attacks:
    question: Does it keep half of its accuracy under the largest budget that was tried?
    evidence: true
    remedy: Harden it with adversarial or certified training.
    weights: {general: 5, medical: 3, transport: 10, finance: 8}
  certified:
    question: Is at least half of the test set certified at some radius?
    evidence: true
    remedy: Train it with the recipe `certified`, or smooth it.
    weights: {general: 2, medical: 3, transport: 8, finance: 2}
  withstands_corruptions:
    question: Do natural corruptions cost it less than 15 points on average?
    evidence: true
    remedy: Harden it with natural corruptions.
    weights: {general: 5, medical: 6, transport: 10, finance: 1}
  calibrated:
    question: Is its calibration error at most 0.05?
    evidence: true
    remedy: Measure it with the pipeline robustness, and scale its temperature if it is larger.
    weights: {general: 4, medical: 10, transport: 6, finance: 8}
  purpose_documented:
    question: Are its purpose and its limits written down?
    remedy: Write a model card.
    weights: {general: 5, medical: 8, transport: 6, finance: 6}
  data_rights:
    question: Are the origin and the licence of the data known?
    remedy: Record where each data set came from, and on which terms.
    weights: {general: 5, medical: 10, transport: 4, finance: 8}
  human_oversight:
    question: Can a person review and override its decisions?
    remedy: Send unsure or high-stakes cases to a person.
    weights: {general: 5, medical: 10, transport: 6, finance: 8}
  incident_plan:
    question: Does someone act on alarms, by a written plan?
    remedy: Name an owner, and route the event layerwatch.shift to them.
    weights: {general: 6, medical: 8, transport: 10, finance: 8}
  access_controlled:
    question: Is access to its weights, data and endpoint restricted?
    remedy: Put the store and the Prefect server behind authentication.
    weights: {general: 5, medical: 8, transport: 8, finance: 10}
