#!/bin/sh
# Checks the first GPU, and writes gpu-report.txt. It needs the driver, CUPTI, and Python 3.10 or later, and no
# network. PYTHON names another Python, such as one that has PyTorch. --help lists the options.
here=$(dirname "$(realpath "$0")")
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$here/tests${PYTHONPATH:+:$PYTHONPATH}" INFERMETER_TEST_BUILD="$here/build"
exec "${PYTHON:-python3}" "$here/tests/gpu/gpu_check.py" "$@"
