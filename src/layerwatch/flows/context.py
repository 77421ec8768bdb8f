"""The Kedro project, as a flow sees it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect.logging.handlers import APILogHandler

from layerwatch.project import open_session


@contextmanager
def kedro_context(env: str | None, parameters: dict[str, Any] | None) -> Iterator[Any]:
    """While it is open, Kedro's logs and Layerwatch's reach Prefect."""
    with open_session(env, parameters) as session:
        context = session.load_context()
        send_logs()
        yield context


def send_logs() -> None:
    for name in ("kedro", "layerwatch"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        if not any(isinstance(handler, APILogHandler) for handler in logger.handlers):
            logger.addHandler(APILogHandler())
