# Stands in for apache/spark: the same user, folders and entry point, on Debian and without Python.
FROM scratch
COPY --from=debian / /
RUN apt-get -qq update \
    && apt-get -qq install --no-install-recommends openjdk-17-jre-headless procps tini \
    && apt-get clean \
    && ln -s /usr/lib/jvm/java-17-openjdk-* /opt/java \
    && groupadd --gid 185 spark \
    && useradd --system --uid 185 --gid 185 --home-dir /nonexistent spark \
    && install -d -o spark -g spark -m 775 /opt/spark /opt/spark/work-dir
COPY --from=pyspark --chown=185:185 bin /opt/spark/bin
COPY --from=pyspark --chown=185:185 jars /opt/spark/jars
COPY --from=pyspark --chown=185:185 python/lib /opt/spark/python/lib
COPY --chmod=755 entrypoint.sh /opt/
ENV PATH=/usr/sbin:/usr/bin JAVA_HOME=/opt/java SPARK_HOME=/opt/spark LANG=C.UTF-8
WORKDIR /opt/spark/work-dir
USER spark
ENTRYPOINT ["/opt/entrypoint.sh"]
