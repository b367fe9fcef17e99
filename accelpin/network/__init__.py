"""HTTP requests and downloads. No other package imports httpx."""
