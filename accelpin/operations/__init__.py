"""One module for each use case: typed options in, a result out. Nothing here prints."""
