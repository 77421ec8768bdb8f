image.source:
  type: layerwatch.datasets.images.ImageSetDataset
  source: digits

translation.source:
  type: layerwatch.datasets.texts.TextSetsDataset
  language: de
  reference: news
  shifts: {rocs_mt: rocs_mt, wmt22_social: wmt22_social, goemotions: goemotions}

_in_memory: &in_memory
  type: MemoryDataset
  copy_mode: assign

"{track}.network": *in_memory
"{track}.values": *in_memory
"{track}.detector_runs": *in_memory

# Every other data set of a track is a stage's stored result.
"{track}.{name}":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/02_intermediate/{track}_shift/${run_env:}/{name}.lw

"{track}.weights":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/06_models/{track}_shift/${run_env:}/weights.lw

"{track}.detector":
  type: layerwatch.datasets.files.ArchiveDataset
  filepath: data/06_models/{track}_shift/${run_env:}/detector.lw

"{track}.runs":
  type: layerwatch.datasets.files.TableDataset
  filepath: data/07_model_output/{track}_shift/${run_env:}/runs.csv

_reporting: data/08_reporting/{track}_shift/${run_env:}

_table: &table
  type: layerwatch.datasets.files.TableDataset

"{track}.power": {<<: *table, filepath: "${_reporting}/power.csv"}
"{track}.summary": {<<: *table, filepath: "${_reporting}/summary.csv"}
"{track}.differences": {<<: *table, filepath: "${_reporting}/differences.csv"}
"{track}.importance": {<<: *table, filepath: "${_reporting}/importance.csv"}
"{track}.harm": {<<: *table, filepath: "${_reporting}/harm.csv"}
"{track}.quality": {<<: *table, filepath: "${_reporting}/quality.csv"}
"{track}.documents": {<<: *table, filepath: "${_reporting}/documents.csv"}
"{track}.suspects": {<<: *table, filepath: "${_reporting}/suspects.csv"}

"{track}.figures":
  type: layerwatch.datasets.files.FiguresDataset
  filepath: ${_reporting}/figures

"{track}.report":
  type: layerwatch.datasets.files.PageDataset
  filepath: ${_reporting}/report.html
