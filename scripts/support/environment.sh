# Sourced by the commands in scripts/: makes the virtual environment, and puts it first on PATH.
# PYTHON picks the interpreter; each version gets an environment of its own.
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
venv=$root/.venv-$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')

if ! cmp -s "$root/setup.cfg" "$venv/installed-setup.cfg"; then
    echo "Installing the project and its tools into $venv" >&2
    "$python" -m venv "$venv"
    # The default editable mode adds an import hook, which slows every start.
    "$venv/bin/python" -m pip install --quiet --no-compile --editable "$root[dev]" \
        --config-settings editable_mode=compat >&2
    cp "$root/setup.cfg" "$venv/installed-setup.cfg"
fi
# Modules are compiled when first imported, as most of `kubernetes` never is.
unset PYTHONDONTWRITEBYTECODE
PATH=$venv/bin:$PATH
PYTHONPATH=$root/scripts
export PATH PYTHONPATH
