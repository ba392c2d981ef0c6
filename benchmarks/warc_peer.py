"""datatrove's first two steps on a folder of WARC files, in the peer's own environment."""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import WarcReader
from datatrove.pipeline.writers import JsonlWriter
from loguru import logger

if __name__ == "__main__":
    archives, out, cores = sys.argv[1], sys.argv[2], int(sys.argv[3])
    logger.remove()
    steps = [WarcReader(archives), Trafilatura(), JsonlWriter(out, compression=None)]
    LocalPipelineExecutor(steps, tasks=cores, workers=cores, logging_dir=f"{out}/logs").run()
