# Shared by run and full. Source it from the repository's root.

lane() {
    local name=$1 start=$SECONDS
    shift
    echo "=== $name"
    "$@"
    echo "=== $name passed in $((SECONDS - start)) s"
}

# python_tools PACKAGE...: installs them in a virtual environment, and sets $tools to its bin.
python_tools() {
    scripts/install-packages python3 python3-venv ca-certificates
    tools=$PWD/build-ci/venv/bin
    [[ -x $tools/pip ]] || /usr/bin/python3 -m venv build-ci/venv
    "$tools/pip" install --quiet "$@"
}
