image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: digits
  metadata: {kedro-viz: {layer: raw}}

translation.source:
  type: layerwatch.datasets.texts.TextSetsDataset
  language: de
  reference: news
  shifts: {rocs_mt: rocs_mt, wmt22_social: wmt22_social, goemotions: goemotions}
  metadata: {kedro-viz: {layer: raw}}

_in_memory: &in_memory
  type: MemoryDataset
  copy_mode: assign

"{track}.network": *in_memory
"{track}.values": *in_memory
"{track}.detector_runs": *in_memory

# Every other data set of a track is a stage's stored result.
"{track}.{name}":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/02_intermediate/{track}_shift/${run_env:}/{name}.lw

"{track}.held_out":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/02_intermediate/{track}_shift/${run_env:}/held_out.lw
  metadata: {kedro-viz: {layer: primary}}

"{track}.readings":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/02_intermediate/{track}_shift/${run_env:}/readings.lw
  metadata: {kedro-viz: {layer: features}}

"{track}.weights":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/06_models/{track}_shift/${run_env:}/weights.lw
  metadata: {kedro-viz: {layer: models}}

translation.checkpoint:
  type: layerwatch.datasets.files.FolderDataset
  filepath: ${store:}/06_models/translation_shift/${run_env:}/checkpoint
  metadata: {kedro-viz: {layer: models}}

"{track}.detector":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: ${store:}/06_models/{track}_shift/${run_env:}/detector.lw
  metadata: {kedro-viz: {layer: detectors}}

"{track}.runs":
  type: layerwatch.datasets.files.TableDataset
  filepath: ${store:}/07_model_output/{track}_shift/${run_env:}/runs.csv
  metadata: {kedro-viz: {layer: model_output}}

_reporting: ${store:}/08_reporting/{track}_shift/${run_env:}

_table: &table
  type: layerwatch.datasets.files.TableDataset
  metadata: {kedro-viz: {layer: reporting}}

"{track}.power": {<<: *table, filepath: "${_reporting}/power.csv"}
"{track}.summary": {<<: *table, filepath: "${_reporting}/summary.csv"}
"{track}.differences": {<<: *table, filepath: "${_reporting}/differences.csv"}
"{track}.importance": {<<: *table, filepath: "${_reporting}/importance.csv"}
"{track}.harm": {<<: *table, filepath: "${_reporting}/harm.csv"}
"{track}.accuracy": {<<: *table, filepath: "${_reporting}/accuracy.csv"}
"{track}.delays": {<<: *table, filepath: "${_reporting}/delays.csv"}
"{track}.traffic": {<<: *table, filepath: "${_reporting}/traffic.csv"}
"{track}.quality": {<<: *table, filepath: "${_reporting}/quality.csv"}
"{track}.documents": {<<: *table, filepath: "${_reporting}/documents.csv"}
"{track}.suspects": {<<: *table, filepath: "${_reporting}/suspects.csv"}

"{track}.figures":
  type: layerwatch.datasets.files.FiguresDataset
  filepath: ${_reporting}/figures
  metadata: {kedro-viz: {layer: reporting}}

"{track}.report":
  type: layerwatch.datasets.files.PageDataset
  filepath: ${_reporting}/report.html
  metadata: {kedro-viz: {layer: reporting}}
