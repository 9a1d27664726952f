"""Times whole runs of the plugin's krew install and of kubectl, in turns, on throwaway clusters."""

import argparse
from pathlib import Path

from support.bench import features, growth
from support.bench.against_kubectl import generated, kube_prometheus
from support.bench.detection import detection_table
from support.bench.policy import policy_table
from support.bench.report import chart, cpu_table, table
from support.bench.shell import MOST_RUNS, krew_install
from support.cluster.control_plane import end_cleanly_on_sigterm


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50 objects in place of 1,000")
    parser.add_argument(
        "--kube-prometheus", type=Path, help="a folder with two releases, in old/ and new/"
    )
    parser.add_argument(
        "--features", action="store_true", help="only the audit of contents, and single features"
    )
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument(
        "--detection",
        type=Path,
        metavar="FOLDER",
        help="in place of the timings, score `mask` on the folder's charts/ and crd-fields.json",
    )
    parser.add_argument(
        "--strip-policy",
        action="store_true",
        help="in place of the timings, measure what `guard --strip` adds to a write",
    )
    args = parser.parse_args()
    if args.detection:
        print(detection_table(args.detection))
        return
    end_cleanly_on_sigterm()
    if args.strip_policy:
        print(policy_table())
        return
    count, most_runs = (50, 1) if args.quick else (1000, MOST_RUNS)
    with krew_install() as plugins:
        print(features.audit_table(plugins, count), end="\n\n", flush=True)
        print(features.costs_table(plugins, count), end="\n\n", flush=True)
        if args.features:
            return
        rows = generated(plugins, count, most_runs)
        if folder := args.kube_prometheus:
            rows += kube_prometheus(plugins, folder.resolve() / "old", folder.resolve() / "new")
        # The comparison with --server-side leads, as that is the one that a user would weigh.
        rows.sort(key=lambda row: "--server-side" not in row.against)
        print(table(rows), end="\n\n", flush=True)
        near = [row for row in rows if row.network == "loopback" and "--server-side" in row.against]
        print(cpu_table(near), end="\n\n", flush=True)
        if args.chart:
            args.chart.write_text(chart(rows))
        print(growth.with_size(plugins), end="\n\n", flush=True)
        print(growth.with_objects(plugins, count))


if __name__ == "__main__":
    main()
