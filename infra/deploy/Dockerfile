# One image for the worker, the MLflow server and the FiftyOne App. Build it from the repository's root.
# PyTorch's wheels bring their own CUDA libraries, so the host needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim-bookworm

# CAMOFLOW_COMPILE needs a compiler.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[dask]' psycopg2-binary \
    && rm -r /src \
    && useradd --create-home camoflow \
    && install --directory --owner camoflow /workspace

USER camoflow
ENV CAMOFLOW_HOME=/workspace HF_HOME=/workspace/huggingface
WORKDIR /workspace
