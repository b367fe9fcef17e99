"""More wheels for the recorded index's stand-ins of the vendors, which have only x86_64."""

import json


def write_indexes_with_aarch64(testindex, directory):
    """Write a file for the server's --indexes, with each vendor's wheel for aarch64 too."""
    description = json.loads((testindex / "data/indexes.json").read_text())
    for index in description["indexes"].values():
        for build in list(index["builds"]):
            platform = build.get("platform", "linux_x86_64").replace("x86_64", "aarch64")
            index["builds"].append({**build, "platform": platform})
    path = directory / "indexes.json"
    path.write_text(json.dumps(description))
    return path
