#!/usr/bin/env bash
# Gradescope runs this once, as it builds the image. It makes the environment $root/venv.
# The system's python3 is left alone, since Gradescope's own harness runs on it.
set -euo pipefail
umask 022 # Students' code runs as another user, who must be able to read Python.
root=${AUTOGRADER_ROOT:-/autograder}
torch_index=${AUTOGRADER_TORCH_INDEX-https://download.pytorch.org/whl/cpu}
python=$root/venv/bin/python

explain_failure() {
    echo "setup.sh failed, for the reason above. If a download broke off, upload the zip again." >&2
}
trap explain_failure ERR

# Makes the environment from a Python that the image has. Fails if none of them will do.
make_venv_from_installed_python() {
    local require_supported_version='
import sys
version = sys.version_info
is_supported = (3, 11) <= (version.major, version.minor) <= (3, 14)
sys.exit(0 if is_supported and version.releaselevel == "final" else 1)'
    for name in python3.11 python3.12 python3.13 python3.14 python3; do
        if "$name" -c "$require_supported_version" && "$name" -m venv --clear "$root/venv"; then
            return 0
        fi
    done >/dev/null 2>&1
    return 1
}

# Makes the environment from a Python that uv fetches. Ubuntu 22.04 has only 3.10.
make_venv_from_fetched_python() {
    if ! python3 -m pip --version >/dev/null 2>&1; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y python3-pip
    fi
    python3 -m pip install --no-cache-dir --upgrade --target "$root/uv" 'uv>=0.8,<1'
    export UV_PYTHON_INSTALL_DIR=$root/python
    "$root/uv/bin/uv" python install --no-bin 3.11
    "$("$root/uv/bin/uv" python find --managed-python 3.11)" -m venv --clear "$root/venv"
    rm -r "$root/uv"
}

if ! make_venv_from_installed_python; then
    make_venv_from_fetched_python
fi

# torch comes first and alone, or pip would take the build with several GB of GPU libraries.
requirements=$root/source/requirements.txt
"$python" -m pip install --no-cache-dir --no-deps ${torch_index:+--index-url "$torch_index"} \
    -c "$requirements" torch
"$python" -m pip install --no-cache-dir -r "$requirements"

# A broken install fails here, and not on a student's work. This also fills the caches.
PYTHONPATH=$root/source/lib "$python" -P -c \
    'import gptcourse.grading.gradescope.grading, gptcourse.sandbox.kernel.runner'
echo "The autograder is ready, on $("$python" --version)."
