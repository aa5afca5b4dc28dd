name: Upstream

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    name: ${{ matrix.engine }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - engine: vllm
          - engine: sglang
          # The index has only download stubs for it.
          - engine: tensorrt-llm
            git: https://github.com/NVIDIA/TensorRT-LLM
    env:
      ENGINE: ${{ matrix.engine }}
      REPOSITORY: ${{ matrix.git }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - name: Verify against the newest code
        run: |
          if [ -n "$REPOSITORY" ]; then
            sm12x checkout "$ENGINE" "$RUNNER_TEMP/newest" --url "$REPOSITORY" --ref HEAD
            sm12x verify "$RUNNER_TEMP/newest"
          else
            sm12x verify "$ENGINE"
          fi
      - name: Track each fix
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          sm12x track "$ENGINE" ${REPOSITORY:+--git "$REPOSITORY"} \
            --github --check --format markdown >> "$GITHUB_STEP_SUMMARY"

  tensorrt-llm:
    name: tensorrt-llm ${{ matrix.ref }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        ref: [pin, v1.3.0, v1.4.0rc4]
    steps:
      - uses: actions/checkout@v4
        with:
          path: patcher
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ./patcher
      - name: Read the pin
        id: pin
        if: matrix.ref == 'pin'
        run: |
          sed -n 's/^pin = "\(.*\)"$/commit=\1/p' \
            patcher/recipes/tensorrt-llm/engine.toml | grep . >> "$GITHUB_OUTPUT"
      - name: Clone the Python package alone
        uses: actions/checkout@v4
        with:
          repository: NVIDIA/TensorRT-LLM
          ref: ${{ steps.pin.outputs.commit || matrix.ref }}
          path: engine
          sparse-checkout: tensorrt_llm
          persist-credentials: false
      - run: sm12x verify engine
      - run: sm12x apply engine --with dp-padding-sm121 --with fp8-autodeploy-sm121
      - run: sm12x status engine --check
      - run: sm12x revert engine
      - name: Check that revert left nothing behind
        working-directory: engine
        run: |
          git diff --exit-code
          test -z "$(git status --porcelain)"
