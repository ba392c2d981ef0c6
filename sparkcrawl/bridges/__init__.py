"""The bridges read and write other systems' files, and speak their protocols."""
