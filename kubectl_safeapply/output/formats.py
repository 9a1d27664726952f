"""`-o`. kubectl itself renders templates, from masked objects, so the dialect is its own."""

import json
import os
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kubectl import kubectl_program
from kubectl_safeapply.output.documents import OwnDocument, Printable, to_json, to_yaml
from kubectl_safeapply.secrecy.showing.masking import Masked, masked_list, without_managed_fields

_PLAIN = ("", "json", "name", "yaml")
_TEMPLATES = (
    *("go-template", "go-template-file", "template", "templatefile"),
    *("jsonpath", "jsonpath-as-json", "jsonpath-file"),
    "kyaml",
)


class Format(NamedTuple):
    output: str = ""
    template: str = ""
    allow_missing_keys: bool = True
    show_managed_fields: bool = False

    @property
    def prints_objects(self) -> bool:
        return self.output not in ("", "name") or bool(self.template)

    @property
    def _is_template(self) -> bool:
        return self.output.partition("=")[0] in _TEMPLATES or (
            not self.output and self.prints_objects
        )

    def check(self) -> None:
        """Refuses output flags that don't go together, before anything is written."""
        if self._is_template:
            try:
                self._through_kubectl(OwnDocument({"apiVersion": "v1", "kind": "Probe"}))
            except InputError as error:
                # A sound template may fail on the probe, but only while it is executed.
                if "executing" not in str(error):
                    raise
        elif self.output not in _PLAIN:
            raise InputError(f"-o takes one of: {', '.join(sorted(_PLAIN[1:] + _TEMPLATES))}")
        elif self.template:
            raise InputError("--template needs -o go-template or -o jsonpath")

    def render(self, objects: list[Masked], *, as_list: bool) -> str:
        if not self.show_managed_fields and self.output in (*_PLAIN, "kyaml") and not self.template:
            objects = [without_managed_fields(obj) for obj in objects]
        document = masked_list(objects) if as_list else objects[0]
        if self._is_template:
            return self._through_kubectl(document)
        return to_json(document) if self.output == "json" else to_yaml(document)

    def _through_kubectl(self, document: Printable) -> str:
        import subprocess
        import tempfile

        # kubectl would take a List apart on reading, so it gets the document as a local patch.
        patch = [
            {"op": "add", "path": f"/{key}", "value": value} for key, value in document.items()
        ]
        with tempfile.TemporaryDirectory(prefix="kubectl-safeapply-") as folder:
            patch_file = os.path.join(folder, "masked.json")
            with open(patch_file, "w", encoding="ascii") as file:
                json.dump(patch, file)
            command = [
                *(
                    kubectl_program(),
                    "patch",
                    "--local",
                    f"--kubeconfig={os.devnull}",
                    "--filename=-",
                ),
                *("--type=json", f"--patch-file={patch_file}"),
                f"--output={self.output or 'go-template'}",
                f"--show-managed-fields={self.show_managed_fields}",
                f"--allow-missing-template-keys={self.allow_missing_keys}",
                *([f"--template={self.template}"] if self.template else []),
            ]
            empty = json.dumps({"apiVersion": "v1", "kind": "Empty"})
            try:
                done = subprocess.run(
                    command,
                    input=empty,
                    capture_output=True,
                    encoding="utf-8",
                    env={"KUBECTL_KYAML": "true"} | os.environ,  # kubectl 1.34 needs the switch
                )
            except OSError:
                raise InputError("this format needs kubectl on the PATH; or use -o json") from None
        if done.returncode:
            raise InputError(done.stderr.partition("\n")[0].removeprefix("error: "))
        return done.stdout
