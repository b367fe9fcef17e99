- id: accelpin-check
  name: accelpin check
  description: Find the requirements that would break an install without CUDA.
  entry: accelpin check
  language: python
  require_serial: true
  files: >-
    (?x)(^|/)(
      [^/]*requirements?[^/]*\.(txt|in) | requirements/.*\.(txt|in) | pyproject\.toml |
      pylock(\.[^./]+)?\.toml | environment[^/]*\.ya?ml
    )$
