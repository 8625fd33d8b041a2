"""The two errors that are the user's to fix. The command exits 2 on either."""


class InvalidInput(ValueError):
    """Input that breaks the contract or can't be read. `rule` is the contract rule's number."""

    def __init__(self, message: str, rule: int | None = None) -> None:
        super().__init__(message)
        self.rule = rule

    def __str__(self) -> str:
        suffix = f" [contract rule {self.rule}]" if self.rule else ""
        return f"{self.args[0]}{suffix}"


class SetupError(RuntimeError):
    """Work that can't start: a missing extra, an unreachable server, an engine that won't load."""
