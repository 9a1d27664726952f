"""A `kubectl` that runs the plugin for `apply` and `diff`, and the real one for all else.

It is a shell script, as starting Python would slow every command. It finds both programs on the
PATH each time, so that it outlives their upgrades.
"""

import os
import tempfile
from pathlib import Path

from kubectl_safeapply.errors import InputError, printable

_HEAD = "#!/bin/sh\n# Written by `kubectl safeapply shim`, which may overwrite it.\n"
_SCRIPT = r"""
refuse() {
    echo "error: $1" >&2
    exit "${2:-1}"
}

# Each shim adds itself to this list, so that two of them never run each other in turns.
case :${SAFEAPPLY_SHIMS-}: in *:"$0":*) ;; *) SAFEAPPLY_SHIMS=$0:${SAFEAPPLY_SHIMS-} ;; esac
SAFEAPPLY_SHIM_DEPTH=$((${SAFEAPPLY_SHIM_DEPTH:-0} + 1))
export SAFEAPPLY_SHIMS SAFEAPPLY_SHIM_DEPTH
[ "$SAFEAPPLY_SHIM_DEPTH" -le 20 ] ||
    refuse "the next kubectl on the PATH keeps calling the shim; put the real one before it" 127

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
[ -n "$shim_real" ] || refuse "the real kubectl is not on the PATH" 127

# The command is the first word that is neither a flag nor a flag's value, as in kubectl.
shim_command= shim_flag= shim_saves= shim_dry= shim_input= shim_export= shim_deep=
shim_kuberc=${KUBERC:-$HOME/.kube/kuberc}
for shim_word do
    case $shim_flag$shim_word in
    "-f "* | "-Rf "* | "--filename "*) shim_input=$shim_input$shim_word, ;;
    --filename=* | -f=* | -Rf=*) shim_input=$shim_input${shim_word#*=}, ;;
    -f?* | -Rf?*) shim_input=$shim_input${shim_word#*f}, ;;
    "--kuberc "* | --kuberc=*) shim_kuberc=${shim_word#--kuberc=} ;;
    esac
    case $shim_flag$shim_word in -R* | --recursive | --recursive=[1tT]*) shim_deep=yes ;; esac
    if [ -n "$shim_flag" ]; then
        shim_flag=
        continue
    fi
    case $shim_word in
    --) break ;;
    --save[-_]config | --save[-_]config=[1tT]*) shim_saves=yes ;;
    --dry-run=none | --dry-run=false) shim_dry= ;;
    --dry-run*) shim_dry=yes ;;
    -f | -Rf | --filename) shim_flag="$shim_word " ;;
    --*=* | -h | --help | --insecure?skip?tls?verify | --warnings?as?errors) ;;
    --disable?compression | --match?server?version | -R | --recursive) ;;
    --* | -?) [ -n "$shim_command" ] || shim_flag="$shim_word " ;;
    -*) ;;
    *) shim_command=${shim_command:-$shim_word} ;;
    esac
done

# kubectl would expand an alias behind our back, and a default such as --dry-run would be lost.
shim_has() { grep -qsE -e "$1[\"']?: *[\"']?$2([^-a-z]|\$)" -- "$shim_kuberc"; }
if [ -f "$shim_kuberc" ] && shim_has command '(apply|diff)'; then
    case $shim_command in apply | diff) shim_field=command ;; *) shim_field=name ;; esac
    ! shim_has "$shim_field" "${shim_command:-=}" ||
        refuse "your kuberc has an alias or defaults for apply or diff, which the plugin would not\
 get; give the flags in full, and set KUBERC=off"
fi

case $shim_command in
apply | diff | safeapply)
    command -v kubectl-safeapply >/dev/null || refuse "kubectl-safeapply is not on the PATH" 127
    if [ "$shim_command" = safeapply ]; then
        for shim_word do
            shift
            [ "$shim_word" = "$shim_command" ] && shim_command=/ || set -- "$@" "$shim_word"
        done
    fi
    export KUBECTL_PATH="$shim_real"
    exec kubectl-safeapply "$@"
    ;;
__complete*) exec "$shim_real" "$@" ;;
esac

[ -z "$shim_dry" ] || exec "$shim_real" "$@"
[ -z "$shim_saves" ] ||
    refuse "--save-config would copy all values into the last-applied annotation; leave it out,\
 or add --dry-run=client -o yaml and pipe that to \`kubectl apply -f -\`"
case $shim_command in create | replace) ;; *) exec "$shim_real" "$@" ;; esac

# If their input has the annotation, as an export does, these two fill it with all values.
shim_look() { tr -d '\000' | grep -q 'last-applied-configuration"*:'; } # UTF-16 has zeros
IFS=,
for shim_file in $shim_input; do
    case $shim_file in - | /dev/stdin | /*) ;; *) shim_file=./$shim_file ;; esac
    if [ "$shim_file" = - ] || [ "$shim_file" = /dev/stdin ]; then
        shim_stdin=$(cat; echo .) shim_reads=yes # the dot keeps the last line breaks
        printf %s "$shim_stdin" | shim_look && shim_export=yes
    elif [ -p "$shim_file" ]; then
        refuse "a pipe can be read only once, and the shim must look into it; pipe it to \`-f -\`"
    elif [ -d "$shim_file" ]; then
        [ -n "$shim_deep" ] && shim_depth=999 || shim_depth=1
        find "$shim_file/" -maxdepth $shim_depth ! -type d \( -name '*.json' -o -name '*.y*ml' \) \
            -exec cat {} + | shim_look && shim_export=yes
    elif [ -r "$shim_file" ]; then
        shim_look <"$shim_file" && shim_export=yes
    fi
done
[ -z "$shim_export" ] ||
    refuse "the input has the last-applied annotation, into which \`kubectl $shim_command\` would\
 copy all values; use \`kubectl apply\`, or take the annotation out"
[ -n "${shim_reads-}" ] || exec "$shim_real" "$@"
trap 'kill $!' HUP INT TERM
printf %s "${shim_stdin%.}" | "$shim_real" "$@" &
wait $!
"""


def write_shim(folder: str) -> Path:
    if not folder:
        raise InputError("the folder's name is empty; check for an unset variable")
    path = Path(folder, "kubectl").absolute()
    try:
        if os.path.lexists(path) and not _is_a_shim(path):
            raise InputError(f"{printable(str(path))} exists and is no shim; name another folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        # A shell reads a script while it runs, so the old one must stay whole.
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
