"""What the pipelines and the lifecycle need of a model."""

from typing import Any, Protocol

from layerwatch.activations.network import Network
from layerwatch.files.preparation import Preparation


class Subject(Protocol):
    """An image classifier or a translation model."""

    @property
    def network(self) -> Network: ...

    @property
    def preparation(self) -> Preparation: ...

    def inputs(self, examples: Any, /) -> Any:
        """Stored examples as the network takes them, in a form that can be read again."""
