"""Kedro's project settings."""

from typing import Any

from kedro.config import OmegaConfigLoader
from omegaconf import OmegaConf

from layerwatch.files.places import store_root


class _ConfigLoader(OmegaConfigLoader):
    """Adds `${store:}`, and `${run_env:}` so that no two environments write to one folder."""

    def __init__(self, conf_source: str, env: str | None = None, **settings: Any) -> None:
        # Kedro would keep the resolver of the process's first environment.
        OmegaConf.clear_resolver("run_env")
        resolvers = {"run_env": lambda: env or "local", "store": store_root}
        super().__init__(conf_source, env, custom_resolvers=resolvers, **settings)


CONFIG_LOADER_CLASS = _ConfigLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-viz")
