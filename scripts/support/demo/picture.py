"""Draws the real output of a `diff` as a terminal would show it."""

import subprocess
from xml.sax.saxutils import escape

_MANIFEST = """\
apiVersion: v1
kind: Secret
metadata: {{name: db}}
stringData: {{user: shop, password: {password}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: settings}}
data:
  app.ini: |
    url = postgres://shop:{password}@db/shop
    pool = {pool}
"""
_COLOURS = {"$": "#ffffff", "diff": "#8b949e", "---": "#8b949e", "+++": "#8b949e"}
_COLOURS |= {"@@": "#79c0ff", "-": "#ff7b72", "+": "#7ee787", "": "#c9d1d9"}
_LINE_HEIGHT, _WIDTH = 18, 720


def draw(env: dict[str, str], namespace: str) -> str:
    """`namespace` is the one that `env` selects. The picture calls it `shop`."""

    def safeapply(*args: str, **values: object) -> str:
        command, text = ["kubectl", "safeapply", *args, "-f", "-"], _MANIFEST.format(**values)
        return subprocess.run(
            command, env=env, input=text, stdout=subprocess.PIPE, text=True
        ).stdout

    safeapply(password="hunter2", pool=10)
    output = safeapply("diff", password="swordfish", pool=20).replace(f".{namespace}.", ".shop.")
    if not output:
        raise SystemExit("the diff printed nothing")
    output = output.replace(f"namespace: {namespace}", "namespace: shop")
    lines = ["$ kubectl safeapply diff -f shop.yaml", *output.splitlines()]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" '
        f'height="{_LINE_HEIGHT * (len(lines) + 1)}" font-family="monospace" font-size="13">\n'
        '<rect width="100%" height="100%" rx="6" fill="#0d1117"/>\n'
        + "".join(_text(number, line) for number, line in enumerate(lines, 1))
        + "</svg>\n"
    )


def _text(number: int, line: str) -> str:
    colour = next(colour for start, colour in _COLOURS.items() if line.startswith(start))
    place = f'x="14" y="{_LINE_HEIGHT * number + 4}"'
    return f'<text {place} fill="{colour}" xml:space="preserve">{escape(line)}</text>\n'
