"""Reaching another process or host: sockets, keys, and files kept by digest."""
