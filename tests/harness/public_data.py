"""Other projects' manifests and test vectors, which are not part of this repository."""

import os
from pathlib import Path

import pytest

from harness.places import ROOT

_BESIDE_THE_CHECKOUT = ROOT.parent / "shared" / "data" / "public"
PUBLIC = Path(os.environ.get("SAFEAPPLY_PUBLIC_DATA") or _BESIDE_THE_CHECKOUT)

needs_public_data = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="no public data; see docs/maintainers/development.md"
)
