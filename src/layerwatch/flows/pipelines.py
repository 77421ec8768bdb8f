"""Run any pipeline, with a task for each stage."""

import os
import socket
from contextlib import nullcontext
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.deployments import run_deployment

from layerwatch.flows.artifacts import show_outputs
from layerwatch.flows.context import kedro_context
from layerwatch.flows.ray_shards import on_ray
from layerwatch.pipelines.resuming import stages_of


@flow(name="run-pipeline")
def run_pipeline(
    pipeline: str = "image_shift",
    env: str | None = None,
    params: dict[str, Any] | None = None,
    resume: bool = True,
    on_pools: bool = True,
    ray_address: str | None = None,
) -> dict[str, str]:
    """Returns what became of each stage. Without `on_pools`, every stage runs in this process."""
    with kedro_context(env, params) as context:
        names = list(stages_of(pipeline, context))
    shared = {"pipeline": pipeline, "env": env, "params": params, "ray_address": ray_address}
    return {
        name: _stage.with_options(name=name)(shared | {"stage": name}, resume, on_pools)
        for name in names
    }


@task(retries=2, retry_delay_seconds=5, cache_policy=NO_CACHE)
def _stage(arguments: dict[str, Any], resume: bool, on_pools: bool) -> str:
    with kedro_context(arguments["env"], arguments["params"]) as context:
        stage = stages_of(arguments["pipeline"], context)[arguments["stage"]]
        skipped = resume and stage.is_finished()
        if skipped:
            get_run_logger().info("%s is finished already.", stage.name)
        elif on_pools:
            pool = "gpu" if stage.needs_gpu else "cpu"
            run: Any = run_deployment(
                f"run-stage/{pool}", parameters=arguments, flow_run_name=stage.name, poll_interval=1
            )
            if not run.state.is_completed():
                raise RuntimeError(f"{stage.name} ended as {run.state.name}: {run.state.message}")
        else:
            run_stage.fn(**arguments)
        show_outputs(stage.stored_outputs())
    return "skipped" if skipped else "ran"


@flow(name="run-stage")
def run_stage(
    pipeline: str,
    stage: str,
    env: str | None = None,
    params: dict[str, Any] | None = None,
    ray_address: str | None = None,
) -> None:
    """A work pool takes flows and no tasks, so a stage's task starts this on its pool."""
    worker = os.environ.get("PREFECT__WORKER_NAME", socket.gethostname())
    get_run_logger().info("Running %s on %s", stage, worker)
    with kedro_context(env, params) as context:
        chosen = stages_of(pipeline, context)[stage]
        device = context.params["device"]
        with on_ray(ray_address, device) if ray_address and chosen.needs_gpu else nullcontext():
            chosen.run()
