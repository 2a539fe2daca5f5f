"""An AstrBot whose insides have changed is never metered wrongly in silence."""

import re

from tests.support.astrbot import ADMIN, BOTWEIR, PROBE, Rig

# One function that botweir wraps is gone, and the agent reaches the model by a way that it does not know.
CHANGES = """
import astrbot.core.pipeline.process_stage.stage
from astrbot.core.agent.runners.tool_loop_agent_runner import ToolLoopAgentRunner
from astrbot.core.pipeline.process_stage.method.agent_sub_stages import third_party
from astrbot.core.provider.sources.openai_source import ProviderOpenAIOfficial

del third_party.run_third_party_agent
complete = ProviderOpenAIOfficial.text_chat

async def responses(runner, **_):
    yield await complete(runner.provider, contexts=runner.run_context.messages)

ToolLoopAgentRunner._iter_llm_responses = responses
"""


async def test_the_operator_is_told_what_no_longer_works():
    async with Rig({BOTWEIR: {"language": "en"}, PROBE: None}, prelude=CHANGES) as rig:
        assert await rig.tell(1, 1, "hi") == ["ok"]
        gone, bypassed = (await rig.faults()).values()
        assert "run_third_party_agent" in gone and "not metered" in gone
        assert "neither metered nor limited" in bypassed
        for problem in (gone, bypassed):
            assert problem in rig.log()
        await rig.until(lambda: bypassed in "".join(rig.qq.heard(None, ADMIN)))


# The next release: names are gone, parameters are new or have moved, and an attribute has another name.
NEXT_RELEASE = """
import sys, astrbot.core.core_lifecycle, astrbot.dashboard.server
for name, module in list(sys.modules.items()):
    if name.startswith("astrbot.") and hasattr(module, "VERSION"):
        module.VERSION = "4.30.0"

from astrbot.core.agent.context.manager import ContextManager
from astrbot.core.pipeline.preprocess_stage.stage import PreProcessStage
from astrbot.core.pipeline.waking_check.stage import WakingCheckStage
from astrbot.core.star.star_manager import PluginManager

del PluginManager.uninstall_plugin
del sys.modules["astrbot.core.provider.modalities"].sanitize_contexts_by_modalities

async def compress(self, strategy, messages, prev_tokens): ...
ContextManager._run_compression = compress

wake = WakingCheckStage.process
async def process(self, event, *, trace):
    await wake(self, event)
WakingCheckStage.process = process

initialize = WakingCheckStage.initialize
async def initialize_with_trace(self, ctx):
    await initialize(self, ctx)
    self.process = lambda event: type(self).process(self, event, trace=1)
WakingCheckStage.initialize = initialize_with_trace

prepare = PreProcessStage.initialize
async def initialize_without_ctx(self, ctx):
    await prepare(self, ctx)
    self.pipeline = vars(self).pop("ctx")
PreProcessStage.initialize = initialize_without_ctx
"""


async def test_a_later_astrbot_loads_it_and_all_that_still_fits_is_enforced():
    settings = {"language": "en", "daily_token_limit": "2K", "block_message": "stop"}
    async with Rig({BOTWEIR: settings, PROBE: None}, prelude=NEXT_RELEASE) as rig:
        assert (await rig.api("/api/stat/version"))["data"]["version"] == "4.30.0"
        assert [await rig.tell(1, 1, "hi") for _ in range(3)] == [["ok"], ["ok"], ["stop"]]
        assert rig.llm.billed() == 2000
        problems = (await rig.faults()).values()
        causes = (
            "no PluginManager.uninstall",
            "no sanitize_",
            "changed ContextManager",
            "failed at PreProcess",
        )
        assert [sum(cause in text for text in problems) for cause in causes] == [1] * len(problems)
        await rig.until(lambda: all(text in "".join(rig.qq.heard(None, ADMIN)) for text in problems))


def test_no_private_name_is_imported_unchecked():
    """One that is gone would keep all of botweir from loading. `patches.internal` imports them."""
    for path in (BOTWEIR / "main.py", *(BOTWEIR / "src/botweir/hosts/astrbot").glob("*.py")):
        assert not re.findall(r"(?:from|import) astrbot\.(?!api)", path.read_text("utf-8")), path
