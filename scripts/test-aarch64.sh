#!/usr/bin/env bash
# Runs the exact-search tests on an emulated 64-bit Arm CPU with dot products. One of them pins a
# digest of ids and score bits that was taken on x86-64.
#
# Needs Debian 12 with qemu-user-static. Takes about half an hour; arguments replace the default
# pytest arguments. Everything it downloads stays in .build/aarch64.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/.build/aarch64
root=$build/root

if [ ! -e "$build/ready" ]; then
  mkdir -p "$build"/{lists,archives}/partial "$root"
  touch "$build/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State::lists="$build/lists" -o Dir::State::status="$build/status" -o Dir::Cache="$build")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$build"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
  python3 -m pip install -q --target "$build/packages" --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numba pandas pytest hypothesis
  touch "$build/ready"
fi

[ $# -gt 0 ] || set -- tests/contract tests/exact/test_bounds.py tests/exact/test_equals_reference.py
# Numba would otherwise read the host's features from /proc/cpuinfo.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+fp-armv8,+dotprod,+lse
export NUMBA_CACHE_DIR=$build/numba PYTHONPATH=src:$build/packages
unset OPENBLAS_CORETYPE
python=(qemu-aarch64-static -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" -s)
"${python[@]}" -c '
import platform
from rankproof.exact.kernels.cpus import AVAILABLE
print(platform.machine(), *(path.name for path in AVAILABLE))
raise SystemExit(AVAILABLE[0].name != "arm-dot")'
"${python[@]}" -m pytest -q -p no:cacheprovider "$@"
