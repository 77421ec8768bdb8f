image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: mnist

robustness.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: mnist
