"""AstrBot's agents: whether a message may reach one, and whose turn it runs in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from astrbot.api.event import AstrMessageEvent
from astrbot.api.provider import LLMResponse

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...common.text import Text
from ...llm.failures import failure_of_words
from ...weir import Weir
from . import turns
from .charges import Charges
from .patches import Hook, Patches
from .traces import Traces

_PROCESS = "astrbot.core.pipeline.process_stage"

_NO_WAKE_RULES = Text("wake words always reach the LLM", "唤醒词规则失效")
_NO_PRECHECK = Text("a refused message may still pay for retrieval", "被拒绝的消息仍可能产生检索费用")
_NO_CRON = Text("scheduled jobs have no caller", "定时任务的调用无法归属")
_NO_SUBAGENTS = Text("sub-agents are booked as chat", "子代理的调用会被记为对话")
_NO_ASKER = Text(
    "replies that plugins ask for are booked as AstrBot's own", "插件请求的回复会被记为 AstrBot 自身的调用"
)
_NO_RUNNERS = Text("Dify, Coze and the like are not metered", "Dify、Coze 等第三方执行器不会被计量")
_BYPASSED = Text(
    "A reply from the provider {provider!r} was neither metered nor limited. Another plugin may have "
    "replaced its text_chat; restart AstrBot. If this stays, botweir does not support this AstrBot.",
    "模型提供商 {provider!r} 的一次回复既未计量也未受限。可能有其他插件替换了它的 text_chat，请重启 AstrBot；"
    "若仍出现，说明 botweir 不支持当前的 AstrBot 版本。",
)


class Agents:
    def __init__(
        self,
        weir: Weir,
        context: Any,
        traces: Traces,
        charges: Charges,
        patches: Patches,
        ready: asyncio.Event,
    ) -> None:
        self._weir = weir
        self._context = context
        self._traces = traces
        self._charges = charges
        self._patches = patches
        self._ready = ready

    def install(self) -> None:
        wrap, stages = self._patches.wrap, f"{_PROCESS}.method.agent_sub_stages"
        wrap(f"{_PROCESS}.stage:AgentRequestSubStage", "process", self._request, _NO_WAKE_RULES)
        wrap(f"{stages}.internal", "build_main_agent", self._build_for_message, _NO_PRECHECK)
        wrap("astrbot.core.astr_main_agent", "build_main_agent", self._build_for_job, _NO_CRON)
        wrap(type(self._context), "tool_loop_agent", self._run_side_agent, _NO_SUBAGENTS)
        wrap(f"{stages}.third_party", "run_third_party_agent", self._run_third_party, _NO_RUNNERS)
        wrap(AstrMessageEvent, "request_llm", self._note_asker, _NO_ASKER)

    def _note_asker(self, original: Hook, event: Any, *args: Any, **kwargs: Any) -> Any:
        turns.of(event).plugin = self._traces.current().plugin
        return original(event, *args, **kwargs)

    async def _request(self, original: Hook, stage: Any, event: Any) -> AsyncIterator[None]:
        await self._ready.wait()
        turn = turns.current()
        if not await self._weir.payers.admits(self._charges.of_agent(turn).charge):
            event.stop_event()
            return
        with suppress(Refused):
            async with aclosing(original(stage, event)) as steps:
                async for step in steps:
                    yield step
        stats = getattr(turn.runner, "stats", None)
        if stats and stats.token_usage.total and not turn.is_metered and self._patches.is_live:
            provider = turn.runner.provider.meta().id
            self._weir.problems.report("astrbot:bypassed", _BYPASSED.format(provider=provider), urgent=True)

    async def _build_for_message(self, original: Hook, **options: Any) -> Any:
        """Refuse here if the answer is plain, before retrieval and file extraction cost anything."""
        await self._ready.wait()
        turn, event = turns.current(), options["event"]
        prefix = options["config"].provider_wake_prefix or ""
        is_for_llm = event.get_extra("provider_request") or event.message_str.startswith(prefix)
        payer = self._charges.of_agent(turn)
        if is_for_llm and (refused := await self._weir.precheck(payer.caller)):
            await payer.refused(refused)
            return None
        built = await original(**options)
        turn.runner = built and built.agent_runner
        return built

    async def _build_for_job(self, original: Hook, **options: Any) -> Any:
        await self._ready.wait()
        event, turn = options["event"], turns.current()
        if turn.event is not event:
            purpose = Purpose.CRON if turns.is_scheduled(event) else Purpose.PLUGIN
            turn = turns.begin(event, turns.caller_of(self._context, event), purpose)
        # Left to run, the job would be written into the conversation as done.
        if event.get_extra("cron_payload") and (refused := await self._weir.precheck(turn.caller)):
            raise refused
        return await original(**options)

    async def _run_side_agent(self, original: Hook, context: Any, **options: Any) -> Any:
        handoffs = getattr(context.subagent_orchestrator, "handoffs", ())
        is_handoff = any(options.get("system_prompt") is tool.agent.instructions for tool in handoffs)
        purpose = Purpose.SUBAGENT if is_handoff else Purpose.PLUGIN
        event = options.get("event") or turns.current().event
        if event is None:
            return await original(context, **options)
        trace = self._traces.current()
        if not (trace.event or trace.chat):
            trace = trace._replace(event=event)
        payer = self._charges.of_call(trace=trace)
        if not await payer.admit():
            return LLMResponse("assistant", completion_text="")
        with turns.within(turns.Turn(event, turns.caller_of(context, event), purpose, payer.charge)):
            return await original(context, **options)

    async def _run_third_party(
        self, original: Hook, runner: Any, *args: Any, **kwargs: Any
    ) -> AsyncIterator[Any]:
        """These services choose their own model and report nothing, so the call is estimated."""
        await self._ready.wait()
        turn, request = turns.current(), runner.req
        payer = self._charges.of_agent(turn)
        model = type(runner).__name__.removesuffix("AgentRunner").lower()
        pictures = [{"type": "image", "url": url} for url in request.image_urls]
        prompt = (request.system_prompt, request.prompt, pictures)
        try:
            async with (
                self._weir.meter(payer.caller, model, prompt, fallback=False) as call,
                aclosing(original(runner, *args, **kwargs)) as answers,
            ):
                has_answered = False
                async for chain, is_error in answers:
                    if not is_error:
                        has_answered = True
                        call.saw(chain.get_plain_text())
                    elif not has_answered:
                        call.fail(failure_of_words(chain.get_plain_text()))
                        await call.settle()
                        if call.vendor_refusal:
                            raise call.vendor_refusal
                    yield chain, is_error
                turn.has_answered = True
                # Unless it streams, the answer is only here.
                final = runner.get_final_llm_resp()
                if final and final.role != "err" and not has_answered:
                    call.saw(final.completion_text)
        except Refused as refused:
            await payer.refused(refused)
            if kwargs.get("stream_to_general") or not runner.streaming:
                raise  # to `_request`, or AstrBot would complain that the runner gave no answer
