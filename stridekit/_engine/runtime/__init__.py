"""What the engine runs on: the thread pool, result memory and the operating system."""
