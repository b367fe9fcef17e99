- id: accelpin-check
  name: accelpin check
  description: Find the requirements that would break an install without CUDA.
  entry: accelpin check --ignore-unknown
  language: python
  require_serial: true
  types: [text]  # accelpin picks the dependency files among them, as it does in a directory
