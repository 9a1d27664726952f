"""Writes the shim: a `kubectl` that sends `apply` and `diff` to the plugin.

It is a shell script, because starting Python would slow every command. It looks for kubectl and the
plugin on the PATH each time, so it survives their upgrades. It hands `apply`, `diff` and any call
that might leak a value to `cli/as_kubectl`, and all other calls to the real kubectl.
"""

import os
import tempfile
from pathlib import Path

from kubectl_safeapply.errors import InputError, printable

_HEAD = "#!/bin/sh\n# Written by `kubectl safeapply shim`, which may overwrite it.\n"
_SCRIPT = r"""
refuse() {
    echo "error: $1" >&2
    exit 127
}

# Each shim adds itself to this list, so that two shims on the PATH can't call each other forever.
case :${SAFEAPPLY_SHIMS-}: in *:"$0":*) ;; *) SAFEAPPLY_SHIMS=$0:${SAFEAPPLY_SHIMS-} ;; esac
SAFEAPPLY_SHIM_DEPTH=$((${SAFEAPPLY_SHIM_DEPTH:-0} + 1))
export SAFEAPPLY_SHIMS SAFEAPPLY_SHIM_DEPTH
[ "$SAFEAPPLY_SHIM_DEPTH" -le 20 ] ||
    refuse "the next kubectl on the PATH keeps calling the shim; put the real one before it"

shim_real=
set -f
IFS=:
for shim_folder in $PATH; do
    shim_file=${shim_folder:-.}/kubectl
    [ -f "$shim_file" ] && [ -x "$shim_file" ] || continue
    for shim_known in $SAFEAPPLY_SHIMS; do
        [ "$shim_file" -ef "$shim_known" ] && continue 2
    done
    shim_real=$shim_file
    break
done
[ -n "$shim_real" ] || refuse "the real kubectl is not on the PATH"

# The command is the first word that is neither a flag nor a flag's value, as in kubectl.
shim_command= shim_position=0 shim_flag= shim_files= shim_ask=
shim_kuberc=${KUBERC-}
for shim_word do
    [ -n "$shim_command" ] || shim_position=$((shim_position + 1))
    case $shim_flag$shim_word in
    --) break ;;
    "--kuberc "* | --kuberc=*) shim_kuberc=${shim_word#--kuberc=} ;;
    --save[-_]config* | --record*) shim_ask=yes ;;
    --filename* | --kustomize* | -[fk]* | -[!-]*[fk]*) shim_files=yes ;;
    esac
    case $shim_flag$shim_word in
    --kuberc) shim_flag="$shim_word " ;;
    --*=* | -h | --help | --insecure?skip?tls?verify | --warnings?as?errors) shim_flag= ;;
    --disable?compression | --match?server?version | -R | --recursive | -*" "*) shim_flag= ;;
    --* | -?) [ -n "$shim_command" ] || shim_flag="$shim_word " ;;
    -*) ;;
    *) shim_command=${shim_command:-$shim_word} ;;
    esac
done

# Pick the calls to hand to the plugin, which then runs them, refuses them or passes them on.
case $shim_command:$shim_files in
apply:* | diff:* | safeapply:* | create:yes | replace:yes) shim_ask=yes ;;
:* | __complete* | get:* | delete:* | describe:* | logs:* | exec:* | config:*) shim_ask= ;;
*)
    for shim_file in "$shim_kuberc" "$HOME/.kube/kuberc"; do
        [ -f "$shim_file" ] && grep -qsF -e "$shim_command" -- "$shim_file" && shim_ask=yes
    done
    ;;
esac
[ -n "$shim_ask" ] || exec "$shim_real" "$@"
command -v kubectl-safeapply >/dev/null || refuse "kubectl-safeapply is not on the PATH"
export KUBECTL_PATH="$shim_real"
exec kubectl-safeapply __kubectl $((shim_position - 1)) "$@"
"""


def write_shim(folder: str) -> Path:
    if not folder:
        raise InputError("the folder's name is empty; check for an unset variable")
    path = Path(folder, "kubectl").absolute()
    try:
        if os.path.lexists(path) and not _is_a_shim(path):
            raise InputError(f"{printable(str(path))} exists and is no shim; name another folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Replace the file atomically, because a running shell may still be reading the old script.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(_HEAD + _SCRIPT)
        os.chmod(draft.name, 0o755)
        os.replace(draft.name, path)
    except OSError as error:
        raise InputError(f"cannot write {printable(str(path))}: {error.strerror}") from None
    return path


def _is_a_shim(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD.encode()
