"""How work is done, whatever it is: threads, executors, progress, scratch space and output."""
