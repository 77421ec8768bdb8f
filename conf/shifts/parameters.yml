# Unpack the Shifts archive baseline-models.tar in data/01_raw, and put its BPE codes beside it.
translation:
  model:
    name: fairseq:data/01_raw/baseline-models/model1.pt
    prompt: ""
    arguments: {source: en, target: ru}
  beam:
    lines: {shifts_reddit: 1000}
