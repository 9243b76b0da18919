#!/usr/bin/env bash
# Install the committed tree as a wheel and from git, and train from outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"
git clone --quiet "$checkout" clone
"python$(cat clone/.python-version)" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone
for package in dist/*.whl "git+file://$checkout"; do
    venv/bin/pip install --quiet "$package"
    run_directory=$(venv/bin/gemjax train dms 2>progress) || { cat progress; exit 1; }
    echo "$(venv/bin/python --version), $package: $run_directory: $(tail -n 1 progress)"
    venv/bin/pip uninstall --quiet --yes gemjax
done
