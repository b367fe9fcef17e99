"""Archives and the libraries in them."""
