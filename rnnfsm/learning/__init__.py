"""Learning a machine from a recording: network, clusters, refinement, verdict."""
