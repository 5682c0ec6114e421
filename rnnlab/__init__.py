"""What both packages need: the command line, the run folder, and readers of recordings."""
