image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: cifar10

robustness.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: cifar10
