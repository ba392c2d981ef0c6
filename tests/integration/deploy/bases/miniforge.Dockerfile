# Stands in for condaforge/miniforge3: mamba in /opt/conda, and no compiler.
FROM scratch
COPY --from=debian / /
COPY --from=machine / /
RUN micromamba create --quiet --yes --root-prefix /tmp/root --prefix /opt/conda \
        --override-channels --channel conda-forge mamba conda \
    && rm -r /tmp/root /usr/bin/micromamba
ENV PATH=/opt/conda/bin:/usr/sbin:/usr/bin LANG=C.UTF-8
