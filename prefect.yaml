# `layerwatch serve` deploys these, and sets both variables.
name: layerwatch

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $LAYERWATCH_PROJECT }}"

definitions:
  pipeline: &pipeline
    entrypoint: layerwatch.flows.pipelines.run_pipeline
    work_pool: {name: cpu}
    concurrency_limit: 1
  check: &check
    entrypoint: layerwatch.flows.lifecycle.check
    work_pool: {name: gpu}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    schedules: [{cron: "*/15 * * * *"}]
  retrain: &retrain
    entrypoint: layerwatch.flows.lifecycle.retrain
    work_pool: {name: gpu}
    concurrency_limit: 1
    schedules: [{cron: "0 3 * * *"}]

deployments:
  - {name: cpu, entrypoint: layerwatch.flows.pipelines.run_stage, work_pool: {name: cpu}}
  - {name: gpu, entrypoint: layerwatch.flows.pipelines.run_stage, work_pool: {name: gpu}}

  - <<: *pipeline
    name: image
    parameters: {pipeline: image_shift, env: "{{ $LAYERWATCH_ENV }}"}
    schedules: [{cron: "0 1 * * 0"}]

  - <<: *pipeline
    name: translation
    parameters: {pipeline: translation_shift, env: "{{ $LAYERWATCH_ENV }}"}
    schedules: [{cron: "0 1 * * 6"}]

  - <<: *check
    name: image
    parameters: {track: image, env: "{{ $LAYERWATCH_ENV }}"}

  - <<: *check
    name: translation
    parameters: {track: translation, env: "{{ $LAYERWATCH_ENV }}"}

  - <<: *retrain
    name: image
    parameters: {track: image, env: "{{ $LAYERWATCH_ENV }}"}
    triggers:
      - type: event
        name: retrain-image-on-shift
        expect: [layerwatch.shift]
        match: {prefect.resource.id: layerwatch.image, layerwatch.retrain: "yes"}

  - <<: *retrain
    name: translation
    parameters: {track: translation, env: "{{ $LAYERWATCH_ENV }}"}
    triggers:
      - type: event
        name: retrain-translation-on-shift
        expect: [layerwatch.shift]
        match: {prefect.resource.id: layerwatch.translation, layerwatch.retrain: "yes"}
