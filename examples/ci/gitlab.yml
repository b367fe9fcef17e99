# A job for .gitlab-ci.yml. Set the variable ACCELPIN to where accelpin is: git+URL@REVISION.
accelpin:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pip install --quiet "$ACCELPIN"
    # The rules come from the target branch, so that a merge request cannot loosen them.
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git show FETCH_HEAD:accelpin.toml > .trusted.toml
    - accelpin check --accel musa --accel ascend --rules .trusted.toml
