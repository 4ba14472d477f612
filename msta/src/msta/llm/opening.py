"""Choose the back end. Each is imported only if it is used, as each needs its own library."""

from contextlib import AbstractContextManager, closing
from pathlib import Path

from ..settings import MachineSettings
from .files import check_name
from .protocol import LLM


def check_model(model: str | Path, settings: MachineSettings) -> None:
    """Refuse a model that cannot be had, without loading or downloading anything."""
    if not settings.server:
        return check_name(model)
    from .client import Client

    with closing(Client(settings.server, settings.timeout)) as client:
        client.listed(str(model))


def open_model(
    model: str | Path, settings: MachineSettings, cache: str | Path | None
) -> AbstractContextManager[LLM]:
    """Open the model on the server that `settings` name, or else here."""
    if settings.server:
        from .server import ServedModel

        return ServedModel(str(model), settings, cache)
    from .model import Model

    return Model(model, settings, cache)
