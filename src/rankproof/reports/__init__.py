"""Results as people and programs read them: terminal, JSON, JUnit and HTML."""


def escaped(text: str) -> str:
    """`text` with whatever could act on a terminal, or break an XML file, spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
