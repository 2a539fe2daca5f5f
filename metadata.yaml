name: astrbot_plugin_botweir
display_name: botweir 流量与用量守卫
desc: 刷屏与指令限流，以及按群、按成员的 LLM 额度，并发时也不会超支。
version: 0.1.0
author: botweir
astrbot_version: ">=4.26.8"
