"""Fresh age key pairs."""

from pyrage import x25519


def key_pair():
    """An identity and its recipient."""
    identity = x25519.Identity.generate()
    return str(identity), str(identity.to_public())


IDENTITY, RECIPIENT = key_pair()
