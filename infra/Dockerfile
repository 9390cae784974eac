# From the repository's root:
#   docker build -f infra/Dockerfile --target cpu -t distfair:0.2.0-cpu .
# The other targets are cuda and mlflow.
FROM python:3.14-slim-bookworm AS base
# KubeRay's probes call wget. Ray's workers need libgomp.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 wget && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 distfair
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
COPY pyproject.toml constraints.txt README.md LICENSE /src/
WORKDIR /home/distfair

FROM base AS cpu
# Set it to PyTorch's index of CPU builds, and the image is gigabytes smaller.
ARG TORCH_INDEX
RUN pip install torch ${TORCH_INDEX:+--index-url $TORCH_INDEX}
COPY distfair /src/distfair
RUN pip install "/src[cluster]"
USER 10001
CMD ["distfair", "--help"]

# torch's default build brings its own CUDA libraries, and the container runtime brings the driver.
FROM base AS cuda
# Triton builds its launcher with a C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY distfair /src/distfair
RUN pip install "/src[cluster,cuda]"
# GKE mounts the driver under /usr/local/nvidia, where nothing looks by default.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin
USER 10001
CMD ["distfair", "--help"]

FROM base AS mlflow
RUN pip install "mlflow[auth]" psycopg2-binary
COPY infra/mlflow/serve.sh /usr/local/bin/serve-mlflow
USER 10001
CMD ["serve-mlflow"]
