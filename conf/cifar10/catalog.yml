image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: cifar10
