image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: digits

image.network:
  type: MemoryDataset
  copy_mode: assign

# Every other data set of the track is a stage's stored result.
"image.{name}":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/02_intermediate/image_shift/${run_env:}/{name}.lw

image.weights:
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/06_models/image_shift/${run_env:}/weights.lw

image.detector:
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/06_models/image_shift/${run_env:}/detector.lw

image.runs:
  type: layerwatch.datasets.files.TableDataset
  filepath: data/07_model_output/image_shift/${run_env:}/runs.csv

_reporting: data/08_reporting/image_shift/${run_env:}

image.power:
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_reporting}/power.csv

image.summary:
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_reporting}/summary.csv

image.differences:
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_reporting}/differences.csv

image.harm:
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_reporting}/harm.csv

image.importance:
  type: layerwatch.datasets.files.TableDataset
  filepath: ${_reporting}/importance.csv

image.figures:
  type: layerwatch.datasets.files.FiguresDataset
  filepath: ${_reporting}/figures

image.report:
  type: layerwatch.datasets.files.PageDataset
  filepath: ${_reporting}/report.html
