"""Kedro's project settings."""

from typing import Any

from kedro.config import OmegaConfigLoader
from kedro.framework.hooks import hook_impl
from kedro.pipeline import Pipeline
from omegaconf import OmegaConf

from layerwatch.errors import require_installed
from layerwatch.files.locations import store_root, with_home
from layerwatch.files.template import template

# By namespace: the extra that it needs, and packages that show it to be there.
_EXTRAS = {
    "image": ("pipelines", ["matplotlib"]),
    "translation": ("translation", ["sacrebleu", "transformers"]),
    "robustness": ("robustness", ["cleanlab", "foolbox", "kornia"]),
}


class _ConfigLoader(OmegaConfigLoader):
    """Adds `${store:}`, and `${run_env:}` so that no two environments write to one folder."""

    def __init__(self, conf_source: str, env: str | None = None, **settings: Any) -> None:
        # Kedro would keep the resolver of the process's first environment.
        OmegaConf.clear_resolver("run_env")
        resolvers: dict[str, Any] = {"run_env": lambda: env or "local", "store": store_root}
        super().__init__(conf_source, env, custom_resolvers=resolvers, **settings)

    def __getitem__(self, key: str) -> Any:
        # A `conf/` that an earlier release copied lacks the entries of the stages added since.
        own = with_home(super().__getitem__(key))
        if key == "catalog":
            return _packaged(key) | own
        if key == "parameters":
            packaged = _packaged(key)
            return own | {track: packaged[track] | own[track] for track in _EXTRAS if track in own}
        return own


def _packaged(key: str) -> dict[str, Any]:
    files = (template() / "conf/base").glob(f"{key}*.yml")
    entries: Any = OmegaConf.to_container(
        OmegaConf.merge(*map(OmegaConf.load, files)), resolve=True
    )
    return {name: entry for name, entry in entries.items() if not name.startswith("_")}


class _RequireExtras:
    """Names a missing extra before the first stage, and not after an hour of training."""

    @hook_impl
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        for track in {str(node.namespace).partition(".")[0] for node in pipeline.nodes}:
            extra, packages = _EXTRAS.get(track, ("", []))
            for package in packages:
                require_installed(package, extra)


HOOKS = (_RequireExtras(),)
CONFIG_LOADER_CLASS = _ConfigLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-viz")
