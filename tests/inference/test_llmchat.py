from tests.inference.real_bots import check


async def test_each_call_is_charged_to_its_member_and_a_stop_is_clean():
    await check("llmchat")
