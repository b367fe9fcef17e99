"""Index pages, directories of files, and the metadata of the wheels that they list."""
