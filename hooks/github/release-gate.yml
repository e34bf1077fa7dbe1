# A reusable workflow: audits a release with one job for each variant and Python, then judges it as a whole.
# Copy it to .github/workflows/, and call it after the jobs that upload artifacts named wheel-VARIANT-PYTHON.
name: Release gate

on:
  workflow_call:
    inputs:
      wheelaudit-repository:
        description: Where wheelaudit lives, as OWNER/NAME
        type: string
        required: true
      variants:
        type: string
        default: '["cpu", "cu130", "rocm7.0"]'
      pythons:
        type: string
        default: '["3.11", "3.12", "3.13"]'

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        variant: ${{ fromJSON(inputs.variants) }}
        python: ${{ fromJSON(inputs.pythons) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.wheelaudit-repository }}
          path: .wheelaudit
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel-${{ matrix.variant }}-${{ matrix.python }}
          path: dist
      - uses: ./.wheelaudit/hooks/github
        with:
          # A runner is used once, and has little disk to keep a second copy of torch.
          args: --variant ${{ matrix.variant }} --cache-size 0
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.variant }}-${{ matrix.python }}
          path: wheelaudit-report.json

  release:
    needs: audit
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.wheelaudit-repository }}
          path: .wheelaudit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          pattern: report-*
          path: reports
      - uses: ./.wheelaudit/hooks/github
        with:
          command: report
          paths: reports
          output: release.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: release-report
          path: release.html
      - name: Fail if a shard left no report
        if: ${{ needs.audit.result != 'success' }}
        run: exit 1
