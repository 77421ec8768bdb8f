translation.source:
  type: layerwatch.datasets.texts.TextSetsDataset
  language: ru
  reference: news
  shifts: {rocs_mt: rocs_mt, wmt22_social: wmt22_social, goemotions: goemotions}
  training: parallel
