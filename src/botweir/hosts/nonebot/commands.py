"""What a matcher answers to, read from its rules."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from nonebot.matcher import Matcher
from nonebot.rule import CommandRule, FullmatchRule, RegexRule, ShellCommandRule, StartswithRule, ToMeRule

# Escapes, character classes, counts, group names and flags.
_REGEX_SYNTAX = re.compile(r"\\.|\[[^\]]*\]|\{[\d,]*\}|\(\?P?<\w+>|\(\?[a-zA-Z]+")


class Trigger(NamedTuple):
    names: tuple[str, ...]  # the command and its aliases, in the same order in every process
    is_command: bool  # False for a pattern of text, which may as well be a wake word
    needs_to_me: bool


_known: WeakKeyDictionary[type[Matcher], tuple[object, Trigger]] = WeakKeyDictionary()


def trigger_of(matcher: type[Matcher]) -> Trigger:
    known = _known.get(matcher)
    if known is None or known[0] is not matcher.rule:
        rules = [checker.call for checker in matcher.rule.checkers]
        commands = {name for rule in rules for name in _command_names(rule)}
        names = commands or {name for rule in rules for name in _pattern_names(rule)}
        trigger = Trigger(
            tuple(sorted(filter(None, names), key=lambda name: (not name.isascii(), len(name), name))),
            bool(commands),
            any(isinstance(rule, ToMeRule) for rule in rules),
        )
        known = _known[matcher] = matcher.rule, trigger
    return known[1]


def _command_names(rule: Any) -> Iterable[str]:
    if isinstance(rule, CommandRule | ShellCommandRule):
        return map(" ".join, rule.cmds)
    if isinstance(rule, FullmatchRule):
        return rule.msg
    if type(rule).__name__ == "AlconnaRule" and (command := rule.command()):
        # Its aliases are shortcuts, listed as "[/]name ...args".
        shortcuts = (word for shortcut in command.get_shortcuts() for word in _words(shortcut)[:1])
        return str(command.command), *shortcuts
    return ()


def _pattern_names(rule: object) -> Iterable[str]:
    if isinstance(rule, StartswithRule):
        return [re.sub(r"^\W+", "", start).strip() for start in rule.msg]
    if isinstance(rule, RegexRule):
        return _words(rule.regex)
    return ()


def _words(pattern: str) -> list[str]:
    return re.findall(r"\w+", _REGEX_SYNTAX.sub(" ", pattern))
