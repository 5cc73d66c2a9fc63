"""The backend table, and the backends that come with stridekit."""
