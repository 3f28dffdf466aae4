name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-latest
    # The lanes expect Debian 12's compilers and linters, and install the rest themselves.
    container:
      image: debian:12
      options: --shm-size=1g
    timeout-minutes: 90
    env:
      LANG: C.UTF-8
      CCACHE_DIR: /var/cache/samebits/ccache
      XDG_CACHE_HOME: /var/cache/samebits
      PIP_NO_CACHE_DIR: "1"
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /var/cache/samebits
          key: caches-${{ github.sha }}
          restore-keys: caches-
      - run: .ci/run
