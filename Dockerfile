FROM python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home planpost \
    && install --directory --owner planpost /var/lib/planpost

COPY requirements/app.txt /src/requirements/
RUN pip install --no-cache-dir --require-hashes --no-deps -r /src/requirements/app.txt
COPY pyproject.toml README.md LICENSE /src/
COPY ghapp /src/ghapp
COPY templates /src/templates
RUN pip install --no-cache-dir --no-deps --no-build-isolation /src

USER planpost
ENV PLANPOST_BIND=0.0.0.0:8000 \
    PLANPOST_DATA_DIR=/var/lib/planpost/data \
    PLANPOST_CACHE_DIR=/var/lib/planpost/cache
VOLUME /var/lib/planpost
EXPOSE 8000
ENTRYPOINT ["tini", "--", "planpost"]
CMD ["serve"]
