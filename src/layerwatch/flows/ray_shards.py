"""Spread shards of a stage over a Ray cluster, as Prefect tasks."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from layerwatch.activations.devices import choose_device
from layerwatch.activations.network import Network
from layerwatch.activations.shards import SPREADER
from layerwatch.errors import require


@task(name="shard", retries=2, cache_policy=NO_CACHE, persist_result=False)
def _shard(shared: bytes, items: bytes, device: str) -> bytes:
    """Bytes keep Prefect from searching large inputs and results for futures."""
    import ray

    work, network = pickle.loads(shared)
    node, gpus = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
    get_run_logger().info("Shard on node %s, with GPUs %s", node[:8], gpus)
    network.model.to(choose_device(device))
    with network.undisturbed(seed=0):
        return pickle.dumps([work(item) for item in pickle.loads(items)])


@contextmanager
def on_ray(address: str, device: str) -> Iterator[None]:
    """One shard for each GPU of the cluster or, if it has none or `device` is cpu, for each CPU."""
    device = device.partition(":")[0]  # A shard sees only the GPU that it was given.
    runners = require("prefect_ray", "cluster")
    import ray
    from prefect_ray.context import remote_options

    with runners.RayTaskRunner(address=address) as runner:
        resources = ray.cluster_resources()
        gpus = 0 if device == "cpu" else resources.get("GPU", 0)
        slots = int(gpus or resources["CPU"])

        def spread(work: Callable[[Any], Any], items: Iterable[Any], network: Network) -> list[Any]:
            listed, home = list(items), network.device
            # A node may lack this machine's device. All shards share one copy of the work.
            network.model.cpu()
            shared = ray.put(ray.cloudpickle.dumps((work, network)))
            network.model.to(home)
            size = max(1, math.ceil(len(listed) / slots))
            shards = [pickle.dumps(listed[at : at + size]) for at in range(0, len(listed), size)]
            with remote_options(num_gpus=min(1, gpus), scheduling_strategy="SPREAD"):
                common = {"shared": shared, "device": device}
                futures = [runner.submit(_shard, common | {"items": one}) for one in shards]
            return [result for future in futures for result in pickle.loads(future.result())]

        token = SPREADER.set(spread)
        try:
            yield
        finally:
            SPREADER.reset(token)
