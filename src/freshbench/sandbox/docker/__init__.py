"""The `docker` runtime, and the images and base systems that are made with Docker."""
