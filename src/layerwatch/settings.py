"""Kedro's project settings."""

from typing import Any

from kedro.config import OmegaConfigLoader


class _ConfigLoader(OmegaConfigLoader):
    """Adds `${run_env:}`, so that no two environments ever write to the same folder."""

    def __init__(self, conf_source: str, env: str | None = None, **settings: Any) -> None:
        super().__init__(
            conf_source, env, custom_resolvers={"run_env": lambda: env or "local"}, **settings
        )


CONFIG_LOADER_CLASS = _ConfigLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
