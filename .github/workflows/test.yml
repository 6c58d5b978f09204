---
name: Test
"on":
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        target: [demo, test, matrix, compat, sanity]
    steps:
      - uses: actions/checkout@v4
      # The last one becomes python3. `make compat` uses the others.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.9
            3.13
            3.11
      - run: make ${{ matrix.target }}
