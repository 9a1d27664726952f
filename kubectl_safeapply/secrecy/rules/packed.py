"""Text in base64, which may also be compressed: other tools' records, Helm's releases, files."""

import base64
import io
import zlib

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
LARGEST_UNPACKED = 2 * 2**20
# Text shrinks by less than this. Without the limit, a small object could take minutes.
_MOST_GROWTH = 50


class CannotUnpackError(Exception):
    """It is too large to look into, or it is a damaged archive."""


def unpacked(encoded: str, largest: int = LARGEST_UNPACKED) -> str | None:
    """The text that base64 holds. None if it is not base64, or holds no text."""
    standard = "".join(encoded.split()).replace("-", "+").replace("_", "/").rstrip("=")
    try:
        content = base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
        limit = max(min(largest, _MOST_GROWTH * len(content) + 2**12), 1)
        if content.startswith(_GZIP):
            content = _within(limit, zlib.decompressobj(wbits=31).decompress(content, limit))
        elif content.startswith(_ZIP):
            content = _within(limit, _unzipped(content, limit))
        elif b"\0" in content:
            return None
        else:
            return content.decode()
    except (ValueError, zlib.error):
        return None
    # A tar archive has zeros between its files.
    return content.replace(b"\0", b"\n").decode(errors="replace")


def _within(limit: int, content: bytes) -> bytes:
    if len(content) >= limit:
        raise CannotUnpackError
    return content


def _unzipped(content: bytes, limit: int) -> bytes:
    import zipfile

    files = bytearray()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as file:
                    files += file.read(max(limit - len(files), 0)) + b"\n"
    except Exception:  # zipfile has no common class for damaged or encrypted archives
        raise CannotUnpackError from None
    return bytes(files)
