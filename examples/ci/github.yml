# .github/workflows/accelpin.yml. Put the repository and the revision of accelpin in `uses`.
name: Requirements
on: [pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # The rules come from the base branch, so that a pull request cannot loosen them.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: .base
          sparse-checkout: accelpin.toml
          sparse-checkout-cone-mode: false
      - uses: OWNER/accelpin@REVISION
        with:
          accel: musa ascend
          options: --rules .base/accelpin.toml
