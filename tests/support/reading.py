"""What accelpin reads from a requirements file, in a form that can be compared with pip's."""

from accelpin.inputs.reqfile import RequestReader


def read(path, variables=None, encoding="utf-8"):
    reader = RequestReader(variables or {}, fetch=None, locale_encoding=encoding)
    reader.add_file(str(path))
    return reader.request()


def address(url):
    """Put a URL together again."""
    text = url.address.replace("://", f"://{url.userinfo}@", 1) if url.userinfo else url.address
    return f"{text}#{url.fragment}" if url.fragment else text
