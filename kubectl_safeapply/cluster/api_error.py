"""An error response from the API server, and what it says about the request."""

import re

from kubectl_safeapply.errors import ObjectError, is_invalid
from kubectl_safeapply.kube.paths import as_map
from kubectl_safeapply.network.transport import Response
from kubectl_safeapply.secrecy.mask.admission import AdmissionFilter
from kubectl_safeapply.secrecy.mask.refusals import (
    blames_other_objects,
    causes_in_brief,
    causes_of,
    safe_refusal,
    says_immutable,
)
from kubectl_safeapply.secrecy.record.format import parse_json_object

_REASON = r"[A-Za-z]{1,40}"
_RBAC_DENIAL = r'" cannot \w+ resource "'
_IS_INVALID_PREFIX = r'^[\w.-]+ "[^"]+" is invalid: '
_LONGEST_LINE = 300
_LONGEST_MESSAGE = 1500


class ApiError(ObjectError):
    """An HTTP error response. `str(error)` is safe to print; `in_full` may quote secrets."""

    def __init__(self, response: Response) -> None:
        self.code = response.status
        # The write may still have been stored, if this is a 5xx or the request was sent twice.
        self.may_have_acted = response.repeated or response.status >= 500
        self._status = parse_json_object(response.body) or {}
        self.is_about_immutable_field = says_immutable(self._status)
        # A gateway with no route also answers 404, which does not mean that the object is absent.
        self.is_from_api_server = response.has_audit_id or self._status.get("kind") == "Status"
        self.is_not_found = self.code == 404 and self.is_from_api_server
        self.is_mendable = self.is_from_api_server and (
            self.code in (403, 404) or blames_other_objects(self._status)
        )
        reason = str(self._status.get("reason", ""))
        self.reason = reason if re.fullmatch(_REASON, reason) else f"HTTP {self.code}"
        details = as_map(self._status.get("details"))
        # Begin the message as kubectl does, because scripts search for these words.
        self._lead = f"Error from server ({self.reason})"
        if reason == "Invalid" and details.get("kind") and details.get("name"):
            self._lead = is_invalid(details["kind"], details["name"])
        super().__init__(self.without_values(None))

    def without_values(self, words: AdmissionFilter | None) -> str:
        """Returns a message that is safe to print.

        If the filter `words` is given, the message includes a webhook's reason, masked by `words`.
        """
        if self.code == 404 and not self.is_from_api_server:
            return f"{self.reason}: the answer is not the API server's; check any proxy or gateway"
        return f"{self._lead}: {safe_refusal(self.code, self._status, words)}"

    def in_full(self) -> str:
        """Returns the server's message, unmasked. Only for requests with no sensitive value."""
        message = re.sub(_IS_INVALID_PREFIX, "", str(self._status.get("message") or ""))
        if len(message) > _LONGEST_LINE and (causes := causes_in_brief(self._status)):
            message = causes
        if len(message) > _LONGEST_MESSAGE:
            # Cut out the middle, where a long message quotes the whole object.
            kept = _LONGEST_MESSAGE // 3
            message = f"{message[:kept]} ... {message[-kept:]}"
        return f"{self._lead}: {message}" if message else str(self)

    @property
    def is_field_conflict(self) -> bool:
        causes = causes_of(self._status)
        return any(cause.get("reason") == "FieldManagerConflict" for cause in causes)

    @property
    def lacks_right(self) -> bool:
        """Whether the request was refused by RBAC, rather than by a quota or by admission."""
        return self.code == 403 and bool(re.search(_RBAC_DENIAL, str(self._status.get("message"))))

    @property
    def exceeds_quota(self) -> bool:
        return self.code == 403 and "exceeded quota: " in str(self._status.get("message"))

    @property
    def is_transient(self) -> bool:
        """Whether the error may be temporary: a 5xx, a 429, or a 404 from a gateway."""
        return self.code >= 500 or self.code == 429 or (self.code == 404 and not self.is_not_found)

    @property
    def may_be_stale(self) -> bool:
        """Whether the write may have failed because the object has changed since it was read."""
        if self.code == 422:  # a failed JSON Patch lists no causes, unlike a validation error
            return not causes_of(self._status)
        return self.is_not_found or (self.code == 409 and not self.is_field_conflict)
