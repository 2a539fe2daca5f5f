"""An AstrBot whose insides have changed is never metered wrongly in silence."""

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
        gone, bypassed = (await rig.admin("status"))["problems"]
        assert "run_third_party_agent" in gone["message"] and "not metered" in gone["message"]
        assert "neither metered nor limited" in bypassed["message"]
        for problem in (gone, bypassed):
            assert problem["message"] in rig.log()
        await rig.until(lambda: bypassed["message"] in "".join(rig.qq.heard(None, ADMIN)))
