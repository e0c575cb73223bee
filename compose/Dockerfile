# One image for the workers, Kafka Connect and Jupyter. Build it from the project's root.
FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1

COPY pyproject.toml README.md /source/
COPY chronograph /source/chronograph
COPY schemas /source/schemas
COPY topics /source/topics
RUN pip install --no-cache-dir "/source[broker,notebooks]" jupyterlab

# A new volume takes its owner and contents from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 app && install --directory --owner app /data /notebooks
COPY --chown=app notebooks /notebooks
COPY connectors /home/app/connectors

USER app
WORKDIR /home/app
RUN python -c "from chronograph.broker.plugins import download; download()"

CMD ["chronograph", "--help"]
