"""One router for each primitive. A router describes a job, chooses how to run it, and returns a `Route`."""
