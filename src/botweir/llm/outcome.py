"""What is known so far of how a call went."""

from .failures import Failure
from .size import size_of
from .usage import Usage, parse_usage


class Outcome:
    usage: Usage | None = None
    is_final = False  # the usage covers the whole answer
    output_size: int | None = None  # None: no sign yet that the model has begun
    failure: Failure | None = None
    stored_id = ""  # under which the vendor keeps the answer

    def report(self, report: object, *, final: bool) -> bool:
        """Take a usage report in place of the last. False: it reports nothing."""
        usage = parse_usage(report) if report else None
        if usage:
            self.usage, self.is_final = usage, final
        return bool(usage)

    def saw(self, output: object) -> None:
        self.output_size = (self.output_size or 0) + size_of(output)
