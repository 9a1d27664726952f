"""Decodes base64, and any gzip or zip inside it, as in Helm's releases and embedded files."""

import base64
import io
import zlib

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
LARGEST_UNPACKED = 2 * 2**20
# Real text compresses by less than this factor. Without a limit, a small object could take minutes.
_MOST_GROWTH = 50


class CannotUnpackError(Exception):
    """The content is too large to unpack, or is a damaged or encrypted zip archive."""


def unpacked(encoded: str, largest: int = LARGEST_UNPACKED) -> str | None:
    """Returns the text in base64 data, or None if it isn't text. Also unpacks gzip and zip.

    Raises CannotUnpackError if the content is too large, or is an unreadable zip archive.
    """
    standard = "".join(encoded.split()).replace("-", "+").replace("_", "/").rstrip("=")
    try:
        content = base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
        limit = max(min(largest, _MOST_GROWTH * len(content) + 2**12), 1)
        if content.startswith(_GZIP):
            content = zlib.decompressobj(wbits=31).decompress(content, limit)
        elif content.startswith(_ZIP):
            content = _unzipped(content, limit)
        else:
            return None if b"\0" in content else content.decode()
    except (ValueError, zlib.error):
        return None
    if len(content) >= limit:
        raise CannotUnpackError
    # A tar archive has zeros between its files.
    return content.replace(b"\0", b"\n").decode(errors="replace")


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
