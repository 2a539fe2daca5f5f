"""What a model's name and its seller's address say, once resellers' decorations are taken off."""

import ipaddress
import re
from urllib.parse import urlsplit

from ...settings.typed import plain

_BRACKETS = re.compile(r"[\[【(「<][^\]】)」>]*[\]】)」>]")
_WORDS = re.compile(r"[^\x00-\x7f]+")
_DATE = re.compile(r"[-@](latest|20\d\d-?\d\d-?\d\d|2\d[01]\d[0-3]\d|[01]\d-?[0-3]\d|[01]\d-20\d\d)$")
_VERSION = re.compile(r"[-:]\d{4}$")
_DASHED = re.compile(r"(?<=\d)-(?=\d\b)")
# Ways to run a model, which resellers add to its name.
_MODE = re.compile(
    r"[-:]((no-?|non-|max)?think(ing)?(-\d+k?)?|search|online|nitro|minimal|low|medium|x?high|preview|exp)$"
)
# Of Ollama, LM Studio, Jan, Xinference, KoboldCpp and GPT4All. Relays too use llama.cpp's and vLLM's.
_LOCAL_PORTS = (11434, 1234, 1337, 9997, 5001, 4891)
_LOCAL_MODEL = re.compile(r":(latest|[e\dx.]+[bm](-[\w.-]+)?|i?q\d\w*)$|\bgguf\b")
# Models whose weights are not published, so that no machine of the operator's can run them.
_CLOSED = re.compile(r"\b(claude-(opus|sonnet|haiku|\d)|gemini-\d|gpt-[4-9]|grok-[3-9])")
_SEARCH_MODEL = re.compile(r"embed|rerank|\b(bge|gte|m3e|e5)\b")
_THINKING = re.compile(r"(?<!no)(?<!non)[-:](max)?think")
_LOCAL_NAMES = (".local", ".lan", ".internal", ".localhost")


def spellings(model: str) -> list[str]:
    """Names of this very model, the closest first. The first two are as given, and without a path."""
    name = model.lower()
    bare = _WORDS.sub("", _BRACKETS.sub("", plain(name))).strip(" -_/:|").replace(" ", "-")
    parts = bare.split("/")
    tails = ["/".join(parts[start:]).strip("-_") for start in range(len(parts))][-3:]
    found = [*tails, *(_DATE.sub("", tail) for tail in tails)]
    return [name, name.rpartition("/")[2], *filter(None, found)]


def relatives(model: str) -> list[str]:
    """Its spellings, then the names that are left as each date and mode is taken off."""
    found = list(dict.fromkeys(spellings(model)))
    for name in found:  # grows
        for shorter in (ending.sub("", name) for ending in (_DATE, _VERSION, _MODE)):
            if shorter and shorter not in found:
                found.append(shorter)
    # Volcengine writes versions with dashes, and the tables know its own models by their names abroad.
    found += [_DASHED.sub(".", name) for name in found]
    found += [name.replace("doubao-", "volcengine/") for name in found if name.startswith("doubao-")]
    return list(dict.fromkeys(found))


def thinks(model: str) -> bool:
    return bool(_THINKING.search(model.lower()))


def embeds(model: str) -> bool:
    """Or reranks."""
    return bool(_SEARCH_MODEL.search(model.lower()))


def runs_locally(model: str, host: str) -> bool:
    """An address nearby is not enough, since a reseller's relay may run there too."""
    url = urlsplit(f"//{host}")
    if any(_CLOSED.match(name) for name in spellings(model)):
        return False
    if url.port == _LOCAL_PORTS[0]:
        return True
    is_local_kind = url.port in _LOCAL_PORTS or _LOCAL_MODEL.search(model.lower())
    return bool(is_local_kind) and _is_nearby(url.hostname or "")


def _is_nearby(name: str) -> bool:
    try:
        return not ipaddress.ip_address(name).is_global
    except ValueError:
        return "." not in name or name.endswith(_LOCAL_NAMES)
