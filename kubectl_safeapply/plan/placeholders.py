"""Finds the *placeholders* of a template that was not rendered, such as `${PASSWORD}`.

`${X}` doesn't count if the program that reads the value has a variable X, and so may fill it in.
"""

import re
from collections.abc import Container
from functools import cached_property

from kubectl_safeapply.kube.moved import source_of
from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import replace_at
from kubectl_safeapply.plan.edits import Edit
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.plan.whole_input import VARIABLE, texts_in
from kubectl_safeapply.secrecy.rules.references import is_reference


class Placeholders:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._is_in_a_secret = is_secret(target.body) and not source_of(target.body)

    @cached_property
    def _defined(self) -> set[str]:
        ref, body = self._target.ref, self._target.body
        return self._target.whole_input.variables_for(source_of(body) or ref, body)

    def erased_from(self, edit: Edit) -> Edit | None:
        """Returns the edit as if each new placeholder were empty, or None if there is none."""
        old = texts_in(edit.old)
        uncommented = re.sub(r"(?m)^[ \t]*#.*", "", "\n".join(old.values()))
        names = {each[1] or each[2] for each in re.finditer(VARIABLE, uncommented)}
        after, manifest = (
            replace_at(obj, {at: self.erased(text, names) for at, text in texts_in(obj).items()})
            for obj in (edit.after, edit.manifest)
        )
        if manifest == edit.manifest:
            return None
        real = {
            at: e for at, e in edit.credentials.items() if not _is_a_placeholder(old.get(at, ""))
        }
        return edit._replace(credentials=real, after=after, manifest=manifest)

    def erased(self, text: str, old_variables: Container[str] = ()) -> str:
        # No program fills in a Secret's whole value, even if it has a variable of that name.
        if self._is_in_a_secret and _is_a_placeholder(text):
            return ""

        def unless_unknown(variable: re.Match[str]) -> str:
            name = variable[1] or variable[2]
            # Spring fills in `${db.password}` from the variable DB_PASSWORD.
            is_known = (
                name in old_variables or {name, name.upper().replace(".", "_")} & self._defined
            )
            return variable[0] if is_known else ""

        return re.sub(VARIABLE, unless_unknown, text)


def _is_a_placeholder(text: str) -> bool:
    """Whether a whole text is a placeholder, in any template's syntax."""
    return not text[:1].isalnum() and is_reference(text.strip())
