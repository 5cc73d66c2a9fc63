"""One router for each primitive. A router describes a job, chooses its way, and returns that as a `Route`."""
