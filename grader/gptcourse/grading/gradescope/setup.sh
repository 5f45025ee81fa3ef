#!/usr/bin/env bash
# Gradescope runs this once, as it builds the image. It makes the environment $root/venv.
# The system's python3 is left alone, since Gradescope's own harness runs on it.
set -euo pipefail
umask 022 # Students' code runs as another user, who must be able to read Python.
root=${AUTOGRADER_ROOT:-/autograder}
torch_index=${AUTOGRADER_TORCH_INDEX-https://download.pytorch.org/whl/cpu}
python=$root/venv/bin/python
trap 'echo "setup.sh failed, for the reason above. If a download broke off, upload the zip again." >&2' ERR

from_an_installed_python() {
    local fits='import sys; v = sys.version_info; sys.exit(not (3, 11) <= v[:2] <= (3, 14) or v[3] != "final")'
    for name in python3.11 python3.12 python3.13 python3.14 python3; do
        if "$name" -c "$fits" && "$name" -m venv --clear "$root/venv"; then
            return 0
        fi
    done >/dev/null 2>&1
    return 1
}

# Ubuntu 22.04 has Python 3.10, so uv fetches a newer one.
from_a_fetched_python() {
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

if ! from_an_installed_python; then
    from_a_fetched_python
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
