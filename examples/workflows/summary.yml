name: Plan

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  plan:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        root: [live/network, live/database]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: opentofu/setup-opentofu@v2
        with:
          tofu_wrapper: false
      - working-directory: ${{ matrix.root }}
        run: |
          tofu init
          tofu plan -out=tfplan
          tofu show -json tfplan > plan.json
      - uses: OWNER/planpost@v0.1.0
        with:
          plans: ${{ matrix.root }}/plan.json
