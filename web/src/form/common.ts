// What most people choose, and which settings do nothing as things stand.

import type { Answers, Values } from "../api";
import { t } from "../i18n";
import { listOf } from "./sentences";

/** Of a row or a section, the fields that show at first. The rest show once they are set, or asked for. */
export const COMMON_FIELDS: Record<string, string[] | undefined> = {
  budgets: ["scope", "period", "unit", "limit"],
  prices: ["model", "input", "cached", "output"],
  commands: ["name", "capacity", "refill_period", "unit", "scope"],
  event_limit: ["enabled", "rate", "capacity", "scope"],
  send_limit: ["enabled", "rate", "capacity"],
  http_limit: ["enabled", "capacity", "refill", "trusted_proxies"],
  loop_breaker: ["enabled", "pause_seconds"],
};

/** Rows to start from. */
export const EXAMPLES: Record<string, [keyof typeof t.examples, Values][] | undefined> = {
  budgets: [
    ["groupMonth", { scope: "group", period: "month", unit: "cost", limit: "50" }],
    ["pluginDay", { scope: "plugin", unit: "cost", limit: "2" }],
    ["pictures", { scope: "member", unit: "calls", limit: "5", purposes: ["image"] }],
    ["quietHours", { scope: "global", limit: "0", hours: "01:00-07:00" }],
  ],
};

/** What Add fills in. */
export const NEW_ROWS: Record<string, Values | undefined> = {
  commands: { capacity: "3", refill_period: "20", scope: "user" },
  tiers: { factor: "2" },
};

/** By path, why a setting does nothing. `values` has sections' keys dotted. */
export function idleSettings(values: Values, { has_admins }: Answers["settings"]) {
  const { idle } = t;
  const policy = (key: string) => values[`over_limit_policy.${key}`];
  const stops = policy("action") !== "fallback_provider";
  const rows = listOf(values.budgets) as Values[];
  const mayMove = !stops || values.monthly_budget || rows.some((row) => row.fallback || row.pace);
  const isOff = (key: string) => values[key] === -1;
  const observed = Object.keys(values).filter((key) => key.startsWith("observe."));
  const reasons: Record<string, string | false> = {
    "over_limit_policy.fallback_provider_id": !mayMove && !!policy("fallback_provider_id") && idle.noFallback,
    "over_limit_policy.fallback_token_limit": stops && idle.groupsStop,
    "over_limit_policy.block_wake_words_after_limit":
      "wake_words" in values && !listOf(values.wake_words).length && idle.noWakeWords,
    limited_groups: isOff("daily_token_limit") && isOff("user_daily_token_limit") && idle.noLimit,
    block_message: !values.send_block_message && idle.notSent,
    cooldown_message: !values.send_cooldown_message && idle.notSent,
    "event_limit.timeout_ms": !values["event_limit.await_task"] && idle.noWaiting,
    "alerts.enabled": !has_admins && !listOf(values.admins).length && idle.noAdmins,
    usd_rate: values.currency === "USD" && idle.inDollars,
  };
  // A group may have a limit of its own to observe.
  for (const key of observed.filter((key) => key !== "observe.daily_token_limit"))
    reasons[key] = isOff(key.replace("observe.", "")) && idle.noLimit;
  return reasons;
}
