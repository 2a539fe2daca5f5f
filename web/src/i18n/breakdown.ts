// The words of "where it went" and of advice, in both languages.

import type { Cause } from "../api";

export const en = {
  where: {
    prompts: "What prompts are made of",
    promptsHelp: "Input tokens as billed, shared out by the size of each part.",
    parts: {
      system: "System prompt",
      tools: "Tool definitions",
      history: "History",
      turn: "Current turn",
      media: "Pictures and files",
    },
    addedBy: (plugin: string) => `added by ${plugin}`,
    breaks: "What breaks the cache",
    breaksHelp: "Tokens that the vendor’s prompt cache could have served, and the extra that they cost.",
    causes: { system: "System prompt changed", tools: "Tools changed", history: "History changed" },
    ownCap: "The context cap cut old turns",
    noBreaks: "Nothing breaks it",
    noBreaksHelp: "Each request began as the one before it did, so the vendor could use its cache.",
    certainty: "How sure these figures are",
    estimated: "of tokens are estimated",
    guessed: "of the cost is priced by a guess",
    inferred: "of calls are charged by inference",
    week: "Last 7 days",
  },
  advice: {
    title: "Ways to spend less",
    inGroup: (group: string) => `${group}: `,
    figures: "See the figures",
    saved: (days: number, spent: string) => `to save, of ${spent} in ${days} days`,
    taken: (change: string) => `Done: ${change}. You can undo it in Settings.`,
    cap: (share: string, cap: string, calls: string, tokens: string) => ({
      title: `History is ${share} of the prompts`,
      evidence:
        `A context cap of ${cap} would have shortened ${calls} calls by ${tokens} tokens in all. ` +
        "The saving allows for the cache. The model would no longer see older turns; they stay stored.",
      button: `Cap the context at ${cap}`,
    }),
    cache: (cause: Cause, plugin: string, calls: string, tokens: string) => ({
      title: `${plugin || "The bot"} keeps changing ${
        { system: "the system prompt", tools: "the tools", history: "the history" }[cause]
      }`,
      evidence: `On ${calls} calls, ${tokens} tokens missed the vendor’s cache and cost the full price. ${
        {
          system: "Look in its settings for a way to put times and memories into the user’s message.",
          tools: "Look in its settings for a way to offer the same tools every time.",
          history: "If it keeps only the last few turns, have it drop many at a time, not one on each call.",
        }[cause]
      }`,
      button: "",
    }),
    unasked: (plugin: string, calls: string, cost: string, replies: string, limit: string) => ({
      title: `${plugin} costs more than the replies`,
      evidence:
        `It made ${calls} calls that nobody asked for, such as for listening, at ${cost}. ` +
        `All replies cost ${replies}. With a daily limit it rests once that is spent, and replies go on.`,
      button: `Limit it to ${limit} a day`,
    }),
  },
};

export const zh: typeof en = {
  where: {
    prompts: "提示词的构成",
    promptsHelp: "按各部分的大小分摊实际计费的输入 token。",
    parts: {
      system: "系统提示词",
      tools: "工具定义",
      history: "历史对话",
      turn: "本轮对话",
      media: "图片和文件",
    },
    addedBy: (plugin) => `${plugin} 添加`,
    breaks: "缓存失效的原因",
    breaksHelp: "本可命中服务商提示词缓存的 token 数，以及因此多花的费用。",
    causes: { system: "系统提示词变了", tools: "工具变了", history: "历史对话变了" },
    ownCap: "上下文上限省略了旧对话",
    noBreaks: "没有缓存失效",
    noBreaksHelp: "每次请求的开头都与上一次相同，服务商可以使用缓存。",
    certainty: "这些数字有多准",
    estimated: "的 token 为估算",
    guessed: "的费用按猜测的价格计算",
    inferred: "的调用靠推断归属",
    week: "最近 7 天",
  },
  advice: {
    title: "省钱建议",
    inGroup: (group) => `${group}：`,
    figures: "查看数据",
    saved: (days, spent) => `最近 ${days} 天本可省下（共花费 ${spent}）`,
    taken: (change) => `已完成：${change}。可在设置中改回。`,
    cap: (share, cap, calls, tokens) => ({
      title: `历史对话占提示词的 ${share}`,
      evidence:
        `若上下文上限为 ${cap}，${calls} 次调用共可少发 ${tokens} 个 token，节省额已计入缓存的影响。` +
        "模型将看不到较早的对话，已保存的历史不受影响。",
      button: `把上下文上限设为 ${cap}`,
    }),
    cache: (cause, plugin, calls, tokens) => ({
      title: `${plugin ? `${plugin} ` : "机器人"}反复改动${
        { system: "系统提示词", tools: "工具列表", history: "历史对话" }[cause]
      }`,
      evidence: `${calls} 次调用中有 ${tokens} 个 token 未命中服务商的缓存，按原价计费。${
        {
          system: "请在它的设置中看看，能否把时间、记忆等内容改放到用户消息里。",
          tools: "请在它的设置中看看，能否每次都提供相同的工具。",
          history: "如果它只保留最近几轮对话，请让它一次丢弃多轮，而不是每次调用丢弃一轮。",
        }[cause]
      }`,
      button: "",
    }),
    unasked: (plugin, calls, cost, replies, limit) => ({
      title: `${plugin} 的花费超过了回复`,
      evidence:
        `它在无人提问时（如旁听群聊）调用了 ${calls} 次，花费 ${cost}，而全部回复只花了 ${replies}。` +
        "设置每日上限后，它用完即暂停，回复不受影响。",
      button: `限制为每天 ${limit}`,
    }),
  },
};
