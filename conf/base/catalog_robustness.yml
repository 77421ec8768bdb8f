robustness.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: digits
  metadata: {kedro-viz: {layer: raw}}

robustness.networks: {type: MemoryDataset, copy_mode: assign}
robustness.autoencoder: {type: MemoryDataset, copy_mode: assign}

"robustness.{name}":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/02_intermediate/robustness/${run_env:}/{name}.lw

robustness.weights:
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/06_models/robustness/${run_env:}/weights.lw
  metadata: {kedro-viz: {layer: models}}

_robustness: ${store:}/08_reporting/robustness/${run_env:}

"robustness.{name}_table":
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_robustness}/{name}.csv
  metadata: {kedro-viz: {layer: reporting}}

robustness.audit:
  type: layerwatch.datasets.files.PageDataset
  filepath: ${_robustness}/audit.html
  metadata: {kedro-viz: {layer: reporting}}

robustness.figures:
  type: layerwatch.datasets.files.FiguresDataset
  filepath: ${_robustness}/figures
  metadata: {kedro-viz: {layer: reporting}}

robustness.report:
  type: layerwatch.datasets.files.PageDataset
  filepath: ${_robustness}/report.html
  metadata: {kedro-viz: {layer: reporting}}
