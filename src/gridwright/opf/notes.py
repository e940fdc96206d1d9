"""What a solve has to say about its input."""

from dataclasses import dataclass, field

from gridwright.errors import InputError


@dataclass
class Notes:
    lenient: bool = False
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def fault(self, message: str, instead: str) -> None:
        """An error, unless we are lenient. Then it is a warning, which says what we did instead."""
        if not self.lenient:
            raise InputError(message)
        self.warn(f"{message} {instead}")
