"""Finding an earlier package or report, and what a new one has lost or kept of it."""
