"""A fresh age key pair."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey


def bech32(prefix, key):
    """How age spells a 32-byte key."""
    groups = [int.from_bytes(key, "big") << 4 >> shift & 31 for shift in range(255, -1, -5)]
    spread = [ord(char) >> 5 for char in prefix] + [0] + [ord(char) & 31 for char in prefix]
    checksum = 1
    for value in spread + groups + [0] * 6:
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ value
        for bit, term in enumerate([0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3]):
            checksum ^= term * (top >> bit & 1)
    groups += [(checksum ^ 1) >> shift & 31 for shift in range(25, -1, -5)]
    return prefix + "1" + "".join("qpzry9x8gf2tvdw0s3jn54khce6mua7l"[each] for each in groups)


KEY = X25519PrivateKey.generate()
IDENTITY = bech32("age-secret-key-", KEY.private_bytes_raw()).upper()
RECIPIENT = bech32("age", KEY.public_key().public_bytes_raw())
