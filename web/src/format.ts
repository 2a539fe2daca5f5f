// Numbers, money, times and names, in the reader's language and the bot's zone and currency.

import type { Answers, Budget, FullSpend, Group, Label, Spend, Unit } from "./api";
import { language, t } from "./i18n";

let timeZone: string | undefined;
let botCurrency = "";

export function adoptConventions(status: Answers["status"]) {
  botCurrency = status.currency;
  timeZone = status.timezone;
  try {
    times({});
  } catch {
    timeZone = undefined; // a host's zone may have no IANA name
  }
}

/** The reader's own zone, if the bot is on UTC, as servers and containers are until someone says otherwise. */
export function likelierZone() {
  const isAway = /^(Etc\/)?UTC$/.test(timeZone ?? "") && new Date().getTimezoneOffset() !== 0;
  return isAway ? Intl.DateTimeFormat().resolvedOptions().timeZone : "";
}

// Making a formatter costs far more than using one.
const made = new Map<string, unknown>();

function once<T>(key: unknown[], make: (locale: string) => T): T {
  const name = JSON.stringify([language, ...key]);
  if (!made.has(name)) made.set(name, make(t.locale));
  return made.get(name) as T;
}

const numbers = (options: Intl.NumberFormatOptions) =>
  once(["number", options], (locale) => new Intl.NumberFormat(locale, options));

const times = (options: Intl.DateTimeFormatOptions, locale = t.locale) =>
  once([timeZone, locale, options], () => new Intl.DateTimeFormat(locale, { ...options, timeZone }));

export const whole = (value: number) => numbers({}).format(value);

export const compact = (value: number) =>
  value < 10_000 ? whole(value) : numbers({ notation: "compact", maximumSignificantDigits: 3 }).format(value);

/** Short only where that hides nothing: 1M, but 999,600. */
export const precise = (value: number) => (Number(value.toPrecision(3)) === value ? compact : whole)(value);

/** Nearly all is not 100%. */
export const percent = (share: number) =>
  numbers({ style: "percent" }).format(share < 1 ? Math.min(share, 0.99) : share || 0);

export function money(value: number | string, isFine = false, currency = botCurrency) {
  const sum = Number(value);
  const digits = {
    minimumFractionDigits: isFine ? 4 : 2,
    maximumFractionDigits: isFine || sum < 0.01 ? 4 : 2,
  };
  if (!/^[a-z]{3}$/i.test(currency)) return `${numbers(digits).format(sum)} ${currency}`;
  return numbers({ ...digits, style: "currency", currency, currencyDisplay: "narrowSymbol" }).format(sum);
}

/** ≈ marks a sum with a guess in it, and a plus one that leaves out calls with no price. */
export function cost(spend: Spend) {
  const sum = `${Number(spend.guessed_cost) > 0 ? "≈" : ""}${money(spend.cost)}`;
  if (!spend.unpriced_calls) return sum;
  return Number(spend.cost) ? `${sum}+` : "—";
}

export const amount = (value: number | string, unit: Unit) =>
  unit === "cost" ? money(value) : compact(Number(value));

/** Money gets more decimals if it would otherwise read the same as the figure `beside` it. */
export function exactAmount(value: number | string, unit: Unit, beside = Number(value)) {
  if (unit !== "cost") return precise(Number(value));
  return money(value, Number(value) !== beside && money(value) === money(beside));
}

export const amountOf = (spend: Spend, unit: Unit) =>
  unit === "tokens" ? spend.used_tokens : unit === "cost" ? Number(spend.cost) : spend.calls;

export const cachedShare = (spend: FullSpend) =>
  percent(spend.cached_tokens / (spend.cached_tokens + spend.input_tokens));

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const DAY = { month: "short", day: "numeric" } as const;

export const clock = (at: number) => times(CLOCK).format(at);
export const day = (at: number) => times(DAY).format(at);
export const month = (at: number) => times({ year: "numeric", month: "short" }).format(at);
export const isoDay = (at: number) => times({}, "sv").format(at);
export const dayAndClock = (at: number) => times({ ...DAY, ...CLOCK }).format(at);
export const exactly = (at: number) => times({ ...DAY, ...CLOCK, second: "2-digit" }).format(at);

/** Without the date when that is today's. */
export const moment = (at: number, now: number) => (isoDay(at) === isoDay(now) ? clock(at) : dayAndClock(at));

export function duration(milliseconds: number) {
  const minutes = Math.max(1, Math.ceil(milliseconds / 60_000));
  return t.duration(Math.floor(minutes / 60), minutes % 60);
}

export const groupTitle = (group: Label) =>
  t.accounts[group.group_id] ?? (group.remark || group.name || group.group_id);

/** What the title leaves out. */
export function groupDetail(group: Label) {
  if (t.accounts[group.group_id]) return "";
  return [group.name, group.group_id].filter((text) => text && text !== groupTitle(group)).join(" · ");
}

export const userTitle = (user: { user_id: string; nickname: string }) =>
  user.nickname || user.user_id || t.noUser;

export const pluginTitle = (name: string) => name.replace(/^(nonebot|astrbot)_plugin_/, "");

/** A limit of 0 that has hours or a fallback counts nothing: it is a switch. */
export function switchTitle(budget: Budget) {
  if (Number(budget.limit) > 0) return null;
  return budget.hard === null ? t.atTheseHours.fallback : budget.changes_at ? t.atTheseHours.pause : null;
}

export function budgetTitle(budget: Budget) {
  const isUnnamed = /^budgets\[\d+\]$/.test(budget.rule);
  const own = isUnnamed
    ? (switchTitle(budget) ?? t.budgetOf(budget.period, budget.unit))
    : (t.rules[budget.rule] ?? budget.rule);
  const name =
    budget.pace === "step" || budget.pace === "share" ? t.pacedParts[budget.pace](budget.period) : own;
  const purposes = budget.purposes.map((purpose) => t.purposes[purpose] ?? purpose);
  const counted = [...budget.plugins, ...budget.models, ...purposes];
  if (isUnnamed && budget.only.length) {
    counted.push(t.onlyFor(budget.only.slice(0, 3).join(", ") + (budget.only.length > 3 ? "…" : "")));
  }
  return counted.length ? `${name} · ${counted.join(", ")}` : name;
}

export function whyStopped(group: Group, pools: Budget[]) {
  const budget = [...group.budgets, ...pools].find(({ rule }) => rule === group.state_rule);
  const title = budget ? budgetTitle(budget) : group.state_rule;
  return budget?.state === "fallback" ? t.noFallback(title) : t.stoppedBy(title);
}

export const fullness = (budget: Budget) =>
  budget.mode === "off_hours" ? 0 : Number(budget.limit) ? Number(budget.used) / Number(budget.limit) : 1;
