"""How much to hold for a call."""

from typing import NamedTuple

from ..llm.usage import Usage


class Margin(NamedTuple):
    """What a model has been seen to bill beyond what a request shows. It only grows."""

    prompt: int = 1024  # chat templates and tool preambles that the provider adds
    output: int = 0  # the largest output that outgrew the default allowance
    beyond_cap: int = 0  # some providers bill thinking on top of `max_tokens`

    def ceiling(self, size: int, max_output: int | None, allowance: int) -> Usage:
        output = max(allowance, self.output) if max_output is None else max_output + self.beyond_cap
        return Usage(size + self.prompt, 0, output)

    def after(self, usage: Usage, size: int, max_output: int | None, allowance: int) -> "Margin":
        prompt = usage.input + usage.cached - size
        output = usage.output if usage.output > allowance else 0
        beyond_cap = 0 if max_output is None else usage.output - max_output
        if prompt <= self.prompt and output <= self.output and beyond_cap <= self.beyond_cap:
            return self
        return self.merge(Margin(prompt, output, beyond_cap))

    def merge(self, other: "Margin") -> "Margin":
        return Margin(*map(max, self, other))
