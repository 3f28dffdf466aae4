# Shared by run and full. Source it from the repository's root.

# pip leaves the compiling to the first import, which saves time only if the bytecode is kept.
unset PYTHONDONTWRITEBYTECODE

# Every build goes through ccache. With relative paths, it serves another checkout too.
scripts/install-packages ccache
export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# Lanes of run that compile everything once more, or run every GPU kernel. They would take
# it past half an hour.
other_builds=(clang mpi asan tsan avx512 macos opencl simulated)

lanes() {
    local name start
    for name; do
        start=$SECONDS
        echo "=== $name"
        "lane_$name"
        echo "=== $name passed in $((SECONDS - start)) s"
    done
}

# tools_in NAME PACKAGE...: installs them in that virtual environment, and sets $tools to its bin.
tools_in() {
    scripts/install-packages python3 python3-venv ca-certificates
    tools=$PWD/build-ci/$1/bin
    [[ -x $tools/pip ]] || /usr/bin/python3 -m venv "build-ci/$1"
    "$tools/pip" install --quiet --no-compile "${@:2}"
}

python_tools() { tools_in venv "$@"; }

# PyTorch has an environment of its own, since it pins other versions of NVIDIA's packages.
torch_tools() {
    tools_in torch torch==2.16.0 transformers==5.27.1 peft==0.22.0 trl==1.21.0 datasets==5.2.0 \
        accelerate==1.16.0 timm==1.0.32 torchvision==0.29.2 mpmath==1.3.0 scipy==1.17.1 \
        numpy pytest expecttest pillow ml_dtypes "$@"
}

# torch_tests PYTEST_ARGUMENT...: with $tools. A module that Debian's NumPy 1 built cannot run in 2.
torch_tests() {
    cmake -S . -B build --log-level=WARNING -DSAMEBITS_PYTHON=ON -DPython_EXECUTABLE="$tools/python"
    cmake --build build >/dev/null
    PYTHONPATH=$PWD/build/python "$tools/pytest" -q -rs -p no:cacheprovider "$@"
}

# Installs nvcc and NVIDIA's headers, and sets $nvidia to the folder that has bin and include.
nvidia_tools() {
    python_tools 'nvidia-cuda-nvcc==13.0.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*' \
        'nvidia-cuda-crt==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cublas==13.0.*' \
        'nvidia-cuda-cuobjdump==13.2.*' 'nvidia-cuda-nvdisasm==13.2.*'
    nvidia=$(echo "$PWD"/build-ci/venv/lib/python3*/site-packages/nvidia/cu13)
}
