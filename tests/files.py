"""Write files, and see what they hold."""

from probe import load_suite


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sentences(source):
    return [pair.sentences for pair in load_suite(source)]


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
