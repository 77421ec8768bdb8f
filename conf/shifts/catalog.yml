translation.source:
  type: layerwatch.datasets.texts.TextSetsDataset
  language: ru
  reference: news
  shifts: {shifts_reddit: shifts_reddit, rocs_mt: rocs_mt, wmt22_social: wmt22_social}
