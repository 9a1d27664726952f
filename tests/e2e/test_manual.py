"""The manual's examples, run as a reader would type them."""

import pytest

from harness.cluster import needs_kubernetes
from harness.kubelet import kubelet
from harness.places import DOCS
from harness.transcripts import follow
from support.cluster.control_plane import controllers
from support.demo.picture import draw

CLEANUP = DOCS / "guides/cleanup.md"
PAGES = [DOCS / "how-it-works.md", *sorted(set(DOCS.glob("guides/*.md")) - {CLEANUP})]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_commands_print(busy_cluster, page):
    assert follow(busy_cluster, page) > 3


@needs_kubernetes(30, "guard")
def test_the_cleanup_guide_shows_what_its_commands_print(empty_cluster):
    cluster = empty_cluster()
    with controllers(cluster.plane), kubelet(cluster.plane):
        assert follow(cluster, CLEANUP) > 3


def test_the_picture_in_the_readme_is_of_todays_output(cluster):
    picture = draw(cluster.env, cluster.namespace)
    assert picture == (DOCS / "diff.svg").read_text(encoding="utf-8")
    assert "&lt;redacted&gt; (after)" in picture


def test_the_helm_guide_works_for_a_first_install_too(busy_cluster, tmp_path):
    text = (DOCS / "guides/helm.md").read_text()
    (render,) = (line for line in text.splitlines() if line.startswith("$ render()"))
    apply = "$ render | kubectl safeapply -f - --rules rules.yaml\n"
    first, again = "…\njob.batch/seed-db created\n…\n", "…\nsecret/shop unchanged\n…\n"
    page = tmp_path / "helm.md"
    page.write_text(f"```console\n{render}\n{apply}{first}{apply}{again}```\n")
    assert follow(busy_cluster, page) == 3
