"""Settings: one frozen dataclass per section. `conf/crawl.toml` lists them."""

from sparkcrawl.config.root import Config

__all__ = ["Config"]
