"""Finds the *placeholders* of a template that was not rendered, such as `${PASSWORD}`.

A variable is no placeholder if the program that reads the value may fill it in itself.
"""

import re
from collections.abc import Container
from functools import cached_property

from kubectl_safeapply.kube.moved import is_moved_config_map, source_of
from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import replace_at
from kubectl_safeapply.plan.edits import Edit
from kubectl_safeapply.plan.emptied import is_nothing
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.plan.whole_input import VARIABLE, texts_in
from kubectl_safeapply.secrecy.rules.references import is_reference


class Placeholders:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._is_in_a_secret = is_secret(target.body) and not is_moved_config_map(target.body)

    @cached_property
    def _defined(self) -> set[str]:
        ref, body = self._target.ref, self._target.body
        return self._target.whole_input.variables_for(source_of(body) or ref, body)

    def is_unfilled(self, text: str) -> bool:
        return is_nothing(self._removed_from(text, old_variables=()))

    def removed(self, edit: Edit) -> Edit | None:
        """Returns the edit with its new placeholders taken out, or None if it has none."""
        old = texts_in(edit.old)
        names = {each[1] or each[2] for text in old.values() for each in VARIABLE.finditer(text)}
        after, manifest = (
            replace_at(obj, {at: self._removed_from(e, names) for at, e in texts_in(obj).items()})
            for obj in (edit.after, edit.manifest)
        )
        if manifest == edit.manifest:
            return None
        real = {at: e for at, e in edit.credentials.items() if not is_reference(old.get(at, ""))}
        return edit._replace(credentials=real, after=after, manifest=manifest)

    def _removed_from(self, text: str, old_variables: Container[str]) -> str:
        # No program fills in a Secret's whole value, even if it has a variable of that name.
        if self._is_in_a_secret and is_reference(text.strip()):
            return ""

        def unless_unknown(variable: re.Match[str]) -> str:
            name = variable[1] or variable[2]
            return variable[0] if name in old_variables or name in self._defined else ""

        return VARIABLE.sub(unless_unknown, text)
