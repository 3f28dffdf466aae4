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

# Installs nvcc and NVIDIA's headers, and sets $nvidia to the folder that has bin and include.
nvidia_tools() {
    python_tools 'nvidia-cuda-nvcc==13.0.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*' \
        'nvidia-cuda-crt==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cublas==13.0.*'
    nvidia=$(echo "$PWD"/build-ci/venv/lib/python3*/site-packages/nvidia/cu13)
}
