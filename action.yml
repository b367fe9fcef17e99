name: accelpin check
description: Mark the requirements that would break an install on MUSA, Ascend or a CPU.
inputs:
  files:
    description: The files and directories to check, separated by spaces or lines. Patterns such as requirements/*.txt work.
    default: .
  accel:
    description: The platforms, separated by spaces. Without any, the project's setting or the common rules apply.
    default: ""
  options:
    description: More options for accelpin check, such as --strict or --rules FILE.
    default: ""
runs:
  using: composite
  steps:
    - name: Install accelpin
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/accelpin"
        "$RUNNER_TEMP/accelpin/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      # Through variables, so that no input is read as a command; ./ keeps a name from being an option.
      env:
        FILES: ${{ inputs.files }}
        ACCELPIN_ACCEL: ${{ inputs.accel }}
        OPTIONS: ${{ inputs.options }}
      run: |
        files=()
        for file in $FILES; do
          [[ $file = -* ]] && file=./$file
          files+=("$file")
        done
        "$RUNNER_TEMP/accelpin/bin/accelpin" check --format github $OPTIONS "${files[@]}"
