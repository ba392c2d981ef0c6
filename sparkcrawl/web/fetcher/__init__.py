"""The fetch task, which runs on executors: a fetch list in, responses and pages out."""
