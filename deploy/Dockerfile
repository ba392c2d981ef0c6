# From the project's root: docker build -f deploy/Dockerfile -t sparkcrawl:0.1.0 .
# With --build-arg RENDER=1, the image can also render pages (docs/rendering.md).
ARG SPARK_IMAGE=apache/spark:4.3.0

# Python comes from the environment archive, so the Spark image needs none of its own.
FROM condaforge/miniforge3 AS build
ARG REQUIREMENTS=""
ARG RENDER=""
COPY pyproject.toml README.md LICENSE /source/
COPY deploy/build-environment.sh /source/deploy/
COPY sparkcrawl /source/sparkcrawl
RUN PIP_COMPILE=0 PIP_ROOT_USER_ACTION=ignore /source/deploy/build-environment.sh \
        /environment.tar $REQUIREMENTS ${RENDER:+playwright psutil} \
    && mkdir /environment && tar -xf /environment.tar -C /environment && rm /environment.tar
# Spark's user cannot store bytecode, and what is checked by a file's time goes stale in a copy.
# As with pip, a package's file that does not compile is no error.
RUN /environment/bin/python -W ignore -m compileall -qq -f -j 0 --invalidation-mode checked-hash \
        /environment/lib/python3.?? || true

FROM $SPARK_IMAGE
COPY --from=build /environment /opt/sparkcrawl/environment
COPY deploy/application.py /opt/sparkcrawl/application.py
ENV PYSPARK_PYTHON=/opt/sparkcrawl/environment/bin/python

# Playwright's own Chromium, since Ubuntu's is a snap, which does not run in a container.
ARG RENDER=""
ARG SPARK_UID=185
ENV PLAYWRIGHT_BROWSERS_PATH=/opt/sparkcrawl/browsers
USER root
# COPY keeps the checkout's permissions, which may shut out other users.
RUN chmod 644 /opt/sparkcrawl/application.py
RUN if [ -n "$RENDER" ]; then \
        "$PYSPARK_PYTHON" -m playwright install --with-deps --only-shell chromium \
        && rm -rf /var/lib/apt/lists/*; \
    fi
USER $SPARK_UID
