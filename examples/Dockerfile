# From the top of the clone:
#   docker build -f examples/Dockerfile --build-arg BASE=YOUR-VENDOR-IMAGE .
ARG BASE=python:3.12
FROM $BASE

# Apart from the environment that it manages.
COPY . /opt/accelpin/src
RUN python3 -m venv /opt/accelpin && /opt/accelpin/bin/pip install /opt/accelpin/src

# A build sees no device, so the platform is stated. A stack in the base image stays as it is.
ARG ACCELPIN_ACCEL=musa
ARG ACCELPIN_SDK=5.2.0
COPY examples/demo/cuda-project/requirements.txt requirements.txt
RUN /opt/accelpin/bin/accelpin install --adapt --no-cache-dir --no-undo -r requirements.txt
