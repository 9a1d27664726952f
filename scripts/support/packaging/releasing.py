"""Writes the krew archives, their finished manifest, the wheel and the sdist."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from kubectl_safeapply import __version__
from support.packaging.distributions import build_wheel_and_sdist
from support.packaging.files import ROOT, sha256
from support.packaging.krew_archive import build_archive
from support.packaging.platforms import PLATFORMS

MANIFEST_NAME = "safeapply.yaml"  # a krew index finds a plugin by this name


def release(
    output: Path, base_url: str, platforms: Iterable[str], homepage: str | None = None
) -> list[Path]:
    output.mkdir(parents=True, exist_ok=True)
    wheel, sdist = build_wheel_and_sdist(output)
    archives = {platform: build_archive(platform, wheel, output) for platform in platforms}
    manifest = output / MANIFEST_NAME
    manifest.write_text(_finished_manifest(archives, base_url, homepage), encoding="utf-8")
    return [*archives.values(), manifest, wheel, sdist]


def _finished_manifest(archives: dict[str, Path], base_url: str, homepage: str | None) -> str:
    manifest = yaml.safe_load((ROOT / "plugin.yaml").read_bytes())
    platforms = [
        entry | {"uri": f"{base_url.rstrip('/')}/{archive.name}", "sha256": sha256(archive)}
        for entry in manifest["spec"]["platforms"]
        if (archive := archives.get("{os}-{arch}".format_map(entry["selector"]["matchLabels"])))
    ]
    filled = {"version": f"v{__version__}", "homepage": homepage, "platforms": platforms}
    manifest["spec"] = {key: value for key, value in (manifest["spec"] | filled).items() if value}
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    """Keeps paragraphs readable, for those who review the manifest for an index."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _folder_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or set(text) & set("?# "):
        raise argparse.ArgumentTypeError("give a folder's http or https URL, with no query")
    if url.username:
        raise argparse.ArgumentTypeError("leave out the credentials; the manifest is published")
    return text


def main() -> None:
    parser = argparse.ArgumentParser("scripts/release", description=__doc__)
    add = parser.add_argument
    add("--base-url", required=True, type=_folder_url, help="where the archives will be served")
    add("--homepage", help="the project's page, for the manifest")
    add("--platform", action="append", choices=PLATFORMS, help="only this one; repeatable")
    add("--output", type=Path, default=ROOT / "dist", help="the folder to write to (dist)")
    args = parser.parse_args()
    for path in release(args.output, args.base_url, args.platform or PLATFORMS, args.homepage):
        print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")


if __name__ == "__main__":
    main()
