#!/usr/bin/env bash
# Builds, tests and packages samebits. See --help.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
    cat <<'END'
Usage: ./build.sh [OPTION...]

With no option, builds build/samebits and the libraries beside it.

  --deps              install the system packages that are missing (Debian, Ubuntu)
  --demo              multiply a transformer-sized layer under many settings
  --run               build and run the tests
  --ops=add,matmul    build and test only these operators and what they need
  --cuda, --no-cuda   build the CUDA kernels, or not (default: if nvcc and a driver are here)
  --python            also build the Python package, in build/python (default: with --run)
  --no-python         leave it out
  --no-gpu            leave out the OpenCL and CUDA kernels
  --mpi, --no-mpi     let the libraries load Open MPI, or not (default: they may)
  -jN                 run N compilers at once (default: one per core)
  --test-timeout=N    fail a test that takes more than N seconds (default: 300)
  --pkg               make a Python wheel, and print its path
  --archive           make an archive of the C libraries and the command, and print its path
  --make_clean        remove the build folder first; alone, do nothing else
  --help              show this

Environment: CC, CXX and CFLAGS choose the compiler. BUILD_DIR replaces build.
CMAKE_ARGS holds further arguments for CMake. PYTHON replaces /usr/bin/python3.
END
}

refuse() {
    echo "build.sh: $1" >&2
    exit "${2:-2}"
}

positive() {
    [[ $2 =~ ^[1-9][0-9]*$ ]] || refuse "$1 needs a positive number, not '$2'"
}

deps=0 demo=0 run=0 pkg=0 archive=0 python="" clean=0 ops="" jobs="" timeout=300 gpu=1 cuda=0 mpi=1
[[ ! $(PATH=$PATH:/usr/local/cuda/bin command -v nvcc) || ! $(command -v nvidia-smi) ]] || cuda=1
argument_count=$#
while (($#)); do
    case $1 in
    --deps) deps=1 ;;
    --demo) demo=1 ;;
    --run) run=1 ;;
    --pkg) pkg=1 ;;
    --archive) archive=1 ;;
    --python) python=1 ;;
    --no-python) python=0 ;;
    --make_clean) clean=1 ;;
    --cuda) cuda=1 gpu=1 ;;
    --no-cuda) cuda=0 ;;
    --mpi) mpi=1 ;;
    --no-mpi) mpi=0 ;;
    --no-gpu) cuda=0 gpu=0 ;;
    --ops=?*) ops=${1#*=} && ops=${ops// /} ;;
    --test-timeout=*) timeout=${1#*=} && positive --test-timeout "$timeout" ;;
    -j) jobs=${2:-} && positive -j "$jobs" && shift ;;
    -j*) jobs=${1#-j} && positive -j "$jobs" ;;
    -h | --help) usage && exit 0 ;;
    *) refuse "unknown option '$1'; see ./build.sh --help" ;;
    esac
    shift
done
build=${BUILD_DIR:-build}
[[ $python || $ops ]] || python=$run
interpreter=$(command -v "${PYTHON:-/usr/bin/python3}" || echo "${PYTHON:-python3}")

if ((clean)); then
    [[ ! -e $build || $build == build || -e $build/CMakeCache.txt || -d $build/wheel ]] ||
        refuse "$build is not a build folder, so it was not removed" 1
    rm -rf -- "$build"
    ((argument_count > 1)) || exit 0
fi

if ((deps)); then
    packages=(gcc libc6-dev cmake ninja-build pkg-config libjansson-dev libsqlite3-dev libxxhash-dev
        libpcre2-dev libutf8proc-dev libcsv-dev)
    ((run == 0)) || packages+=(g++ libmpfr-dev python3-numpy python3-pytest python3-jinja2)
    ((mpi == 0)) || packages+=(openmpi-bin)
    ((mpi * run == 0)) || packages+=(python3-mpi4py)
    ((python + pkg == 0)) || packages+=(python3-dev python3-numpy)
    ((pkg == 0)) || packages+=(python3-venv ca-certificates)
    scripts/install-packages "${packages[@]}"
fi
for tool in cmake ninja pkg-config; do
    command -v $tool >/dev/null || refuse "$tool is missing; ./build.sh --deps installs it" 1
done

parts=(-DSAMEBITS_OPS="$ops" -DSAMEBITS_GPU=$gpu -DSAMEBITS_CUDA=$cuda -DSAMEBITS_MPI=$mpi)
if ((pkg == 0 || demo + run + archive + python > 0)); then
    read -ra cmake_args <<<"${CMAKE_ARGS:-}"
    cmake -S . -B "$build" -G Ninja --log-level=WARNING --no-warn-unused-cli "${parts[@]}" \
        -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DSAMEBITS_TESTS=$run -DSAMEBITS_PYTHON=$((python)) \
        -DPython_EXECUTABLE="$interpreter" -DSAMEBITS_CUDA_CAPABILITY= \
        ${cmake_args[@]+"${cmake_args[@]}"} >&2
    cmake --build "$build" ${jobs:+-j "$jobs"} >&2
fi

if ((archive)); then
    cpack --config "$build/CPackConfig.cmake" -B "$build/package" >&2
    ls -t "$(cd "$build/package" && pwd)"/samebits-*.tar.gz | head -n 1
fi
if ((pkg)); then
    [[ -z $jobs ]] || export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
    scripts/make-wheel "$interpreter" "$build" "${parts[@]}"
fi
((demo == 0)) || "$build/samebits" demo
((run == 0)) || tests/run "$build" "$timeout"
