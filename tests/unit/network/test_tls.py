import ssl

import pytest

from kubectl_safeapply.network.tls import Trust, tls_context


def test_one_connection_cannot_change_the_protocols_that_another_offers():
    context, sent = tls_context(Trust(verify=False), None), ssl.MemoryBIO()
    context.set_alpn_protocols(["another"])
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent).do_handshake()
    hello = sent.read()
    assert b"\x08http/1.1" in hello and b"another" not in hello
