name: astrbot_plugin_botweir
display_name: botweir 流量与用量守卫
short_desc: 填一个月预算，管住机器人的全部模型开销。
desc: 填一个每月预算，钱就能用到月底。不用改任何插件，每次付费调用都会记到对应的群和成员，仪表盘告诉你钱花在了哪里。另有防刷屏和指令冷却。
version: 0.2.0
author: botweir
# repo: the publisher adds this repository's address here; see docs/publishing.md
astrbot_version: ">=4.26.8"
category: utility
tags: [预算, 额度, 限流, 防刷屏, 用量统计, token, LLM]
support_platforms: [aiocqhttp, qq_official, qq_official_webhook]
