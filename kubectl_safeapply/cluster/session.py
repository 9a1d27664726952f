"""The client, discovery and schemas for one cluster."""

import copy
from collections.abc import Callable
from functools import partial

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.config.connection import Connection
from kubectl_safeapply.cluster.discovery import Cache, Discovery, Schemas
from kubectl_safeapply.cluster.stand_ins import ClientWithStandIns, StandIns


class Session:
    """One run's access to a cluster. Any thread may call `warn` with a warning from a GET."""

    def __init__(
        self,
        connection: Connection,
        *,
        workers: int,
        warn: Callable[[str], None],
        cache_dir: str | None = None,
    ) -> None:
        cache = Cache(cache_dir)
        self.server, self.namespace = connection.server, connection.namespace
        self.namespace_is_explicit = connection.namespace_is_explicit
        self.workers = workers
        self.client = Client(connection.transport, warn)
        self.discovery = Discovery(self.client, cache, connection.server, workers)
        self.schemas = Schemas(self.client, cache)
        self.stand_ins = StandIns()
        self._client_with = partial(ClientWithStandIns, connection.transport, warn)

    def with_stand_ins(self, stand_ins: StandIns) -> "Session":
        session = copy.copy(self)
        session.stand_ins, session.client = stand_ins, self._client_with(stand_ins)
        return session
