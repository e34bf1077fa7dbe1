name: wheelaudit
description: Audit GPU wheels, or merge the reports of several jobs. Needs Python 3.10 or later on PATH.
inputs:
  command:
    description: check or report
    default: check
  paths:
    description: Packages, folders or globs, one on each line
    default: dist/
  args:
    description: Further flags, separated by white space
    default: ""
  output:
    description: The report file; its extension gives the format
    default: wheelaudit-report.json
runs:
  using: composite
  steps:
    # Inputs reach the script as variables, so that none is ever read as shell code.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUTPUT: ${{ inputs.output }}
