"""A throwaway certificate authority for client certificates."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign("test-ca", self._key, is_authority=True)

    def issue(self, user, passphrase=None):
        """A certificate and its key, as PEM text."""
        key = ec.generate_private_key(ec.SECP256R1())
        encryption = serialization.NoEncryption()
        if passphrase:
            encryption = serialization.BestAvailableEncryption(passphrase.encode())
        form = serialization.PrivateFormat.TraditionalOpenSSL
        pem = key.private_bytes(serialization.Encoding.PEM, form, encryption)
        return self._sign(user, key, is_authority=False), pem.decode()

    def _sign(self, name, key, *, is_authority):
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=test-ca"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        signed = builder.sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM).decode()
