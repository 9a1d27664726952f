"""All that an operation needs of one cluster."""

from collections.abc import Callable

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.config.connection import Connection
from kubectl_safeapply.cluster.discovery import Cache, Discovery, Schemas


class Session:
    """One run's access to a cluster. `warn` gets the warnings of reads, from any thread."""

    def __init__(
        self,
        connection: Connection,
        *,
        workers: int,
        warn: Callable[[str], None],
        cache_dir: str | None = None,
    ) -> None:
        cache = Cache(cache_dir)
        self.namespace = connection.namespace
        self.namespace_is_explicit = connection.namespace_is_explicit
        self.workers = workers
        self.client = Client(connection.transport, warn)
        self.discovery = Discovery(self.client, cache, connection.server, workers)
        self.schemas = Schemas(self.client, cache)
