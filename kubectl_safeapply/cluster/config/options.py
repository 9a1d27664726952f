"""kubectl's connection flags."""

from typing import NamedTuple

from kubectl_safeapply.objects import holds_values


@holds_values
class ConnectionOptions(NamedTuple):
    """Overrides for the kubeconfig. As in kubectl, an empty or false one overrides nothing."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    namespace: str | None = None
    server: str | None = None
    token: str | None = None
    username: str | None = None
    password: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    as_user_extra: tuple[str, ...] = ()  # each KEY=VALUE
    kuberc: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool | None = None
    request_timeout: float | None = None  # seconds; None and 0 mean the transport's default
    disable_compression: bool = False
