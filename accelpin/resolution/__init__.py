"""From a request to one release per package. All I/O goes through a Catalog."""
