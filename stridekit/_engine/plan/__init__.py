"""Planning: what to do for a job, worked out from shapes, strides and formats alone."""
