"""What a matcher answers to, read from its rules."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from nonebot import get_driver
from nonebot.matcher import Matcher, matchers
from nonebot.rule import (
    CommandRule,
    EndswithRule,
    FullmatchRule,
    KeywordsRule,
    RegexRule,
    ShellCommandRule,
    StartswithRule,
    ToMeRule,
)

from ...rate.commands import spellings

# Escapes, character classes, counts, group names and flags.
_REGEX_SYNTAX = re.compile(r"\\.|\[[^\]]*\]|\{[\d,]*\}|\(\?P?<\w+>|\(\?[a-zA-Z]+")


class Trigger(NamedTuple):
    names: tuple[str, ...]  # the command and its aliases, in the same order in every process
    spellings: tuple[str, ...]  # every way that a `commands` row may write them
    is_command: bool  # False for a pattern of text, which may as well be a wake word
    needs_to_me: bool


_known: WeakKeyDictionary[type[Matcher], tuple[object, Trigger]] = WeakKeyDictionary()


def trigger_of(matcher: type[Matcher]) -> Trigger:
    known = _known.get(matcher)
    if known is None or known[0] is not matcher.rule:
        rules = [checker.call for checker in matcher.rule.checkers]
        commands = {name for rule in rules for name in _command_names(rule)}
        names = commands or {name for rule in rules for name in _pattern_names(rule)}
        ordered = sorted(filter(None, names), key=lambda name: (not name.isascii(), len(name), name))
        config = get_driver().config
        trigger = Trigger(
            tuple(ordered),
            tuple(spellings(ordered, config.command_start, config.command_sep)),
            bool(commands),
            any(isinstance(rule, ToMeRule) for rule in rules),
        )
        known = _known[matcher] = matcher.rule, trigger
    return known[1]


def every_matcher() -> Iterator[type[Matcher]]:
    return (matcher for same_priority in matchers.values() for matcher in same_priority)


def _command_names(rule: Any) -> Iterable[str]:
    if isinstance(rule, CommandRule | ShellCommandRule):
        return map(" ".join, rule.cmds)
    if isinstance(rule, FullmatchRule):
        return rule.msg
    if type(rule).__name__ == "AlconnaRule" and (command := rule.command()):
        # Its aliases are shortcuts, listed as "[/]name ...args".
        shortcuts = (word for shortcut in command.get_shortcuts() for word in _words(shortcut)[:1])
        prefixed = (f"{prefix}{command.command}" for prefix in command.prefixes if isinstance(prefix, str))
        return str(command.command), *shortcuts, *prefixed
    return ()


def _pattern_names(rule: object) -> Iterable[str]:
    if isinstance(rule, StartswithRule | EndswithRule):
        return map(str.strip, rule.msg)
    if isinstance(rule, KeywordsRule):
        return rule.keywords
    if isinstance(rule, RegexRule):
        return _words(rule.regex)
    return ()


def _words(pattern: str) -> list[str]:
    return re.findall(r"\w+", _REGEX_SYNTAX.sub(" ", pattern))
