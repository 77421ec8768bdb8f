"""Split a pipeline into stages, and tell which of them need not run again."""

import json
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from importlib.metadata import version
from typing import Any

from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from kedro.runner import SequentialRunner

from layerwatch.datasets.files import StoredDataset
from layerwatch.errors import unknown
from layerwatch.files.locations import Location, store_root
from layerwatch.storage.archive import content_digest

GPU = "gpu"


@dataclass(frozen=True)
class Stage:
    """`nodes` include those that rebuild what lives in memory."""

    name: str
    nodes: Pipeline
    needs_gpu: bool
    context: Any

    def run(self) -> None:
        self._record.delete()
        inputs = self._inputs
        SequentialRunner().run(self.nodes, self._catalog)
        self._record.write(json.dumps([inputs, self._outputs()]))

    def is_finished(self) -> bool:
        """Whether it has run on these very settings and inputs, and its outputs are untouched."""
        record = self._record
        return record.exists() and json.loads(record.read()) == [self._inputs, self._outputs()]

    def stored_outputs(self) -> dict[str, StoredDataset]:
        datasets = {name: self._catalog.get(name) for name in sorted(self.nodes.all_outputs())}
        return {name: one for name, one in datasets.items() if isinstance(one, StoredDataset)}

    @cached_property
    def _catalog(self) -> Any:
        return self.context.catalog

    @property
    def _record(self) -> Location:
        return Location(store_root()) / "finished" / (self.context.env or "local") / self.name

    @cached_property
    def _inputs(self) -> str:
        parts: list[Any] = [version("layerwatch")]
        for name in sorted(self.nodes.inputs()):
            dataset = self._catalog.get(name)
            if isinstance(dataset, StoredDataset):
                parts.append(repr(dataset.location.files()))
            else:
                parts += [value := dataset.load(), _model_files(name, value)]
        return content_digest(parts)

    def _outputs(self) -> dict[str, str]:
        return {name: repr(one.location.files()) for name, one in self.stored_outputs().items()}


def _model_files(name: str, value: Any) -> list[str]:
    """New weights or code may lie under an old name."""
    if not name.endswith(".model"):
        return []
    paths = [value["weights"], *str(value["name"]).split(":")]
    return [repr(Location(path).files()) for path in paths if path]


def stages_of(pipeline: str, context: Any) -> dict[str, Stage]:
    """A pipeline's stages, in an order in which they can run."""
    if pipeline not in pipelines:
        raise unknown("pipeline", pipeline, pipelines)
    whole, catalog = pipelines[pipeline], context.catalog
    stored = {name for name in whole.all_outputs() if isinstance(catalog.get(name), StoredDataset)}
    order: TopologicalSorter[str] = TopologicalSorter()
    for node in whole.nodes:
        earlier = {one.namespace for one in whole.node_dependencies[node]} - {node.namespace}
        order.add(node.namespace, *sorted(earlier))
    stages = {}
    for name in order.static_order():
        nodes = own = whole.only_nodes_with_namespaces([name])
        while missing := nodes.inputs() & (whole.all_outputs() - stored):
            nodes += whole.only_nodes_with_outputs(*missing)
        stages[name] = Stage(name, nodes, any(GPU in node.tags for node in own.nodes), context)
    return stages
