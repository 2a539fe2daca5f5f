// What a row or a section sets, in words.

import type { Field, Value, Values } from "../api";
import { money } from "../format";
import { t } from "../i18n";

export const choiceTitle = ({ choices, labels }: Field, choice: string) =>
  labels[choices.indexOf(choice)] ?? choice;

export const listOf = (value: Value | undefined) => (Array.isArray(value) ? value : []);

/** 2000000 as "2M", when nothing is lost. */
export function asTyped(value: Value | undefined, kind: string) {
  if (kind !== "amount" || typeof value !== "number") return String(value ?? "");
  if (value < 0) return t.noLimit;
  const found = Object.entries(t.multiples).find(([, size]) => value >= size && value % (size / 10) === 0);
  return found ? `${value / found[1]}${found[0]}` : String(value);
}

/** What is still being typed, such as "$5", stands as it is. */
const isNumber = (value: Value | undefined) => /^[\d.]+$/.test(String(value)) && Number(value) >= 0;
const shown = (value: Value | undefined) => String(value ?? "") || "…";
const sum = (value: Value | undefined) =>
  isNumber(value) ? money(String(value), /\.\d{3}/.test(String(value))) : shown(value);

function allowance({ limit, unit }: Values) {
  if (unit === "cost") return sum(limit);
  const count = isNumber(limit) ? asTyped(Number(limit), "amount") : shown(limit);
  return unit === "calls" ? t.callCount(count) : count + t.inUnit.tokens;
}

const whom = (scope: Value | undefined) => t.forWhom[String(scope)] ?? "";

/** By the setting's key: the fields that its sentence covers, and the sentence. */
const SENTENCES: Record<string, [string[], (values: Values) => string]> = {
  commands: [
    ["capacity", "refill_tokens", "refill_period", "unit", "scope"],
    ({ capacity, refill_tokens, refill_period: period, unit, scope }) => {
      const every = isNumber(period) || !period ? `${shown(period)} ${t.timeUnits[String(unit)]}` : period;
      return t.commandRule(shown(capacity), shown(refill_tokens), String(every), whom(scope));
    },
  ],
  budgets: [
    ["scope", "period", "unit", "limit"],
    (row) =>
      isNumber(row.limit) && !Number(row.limit)
        ? t.zeroRule(whom(row.scope))
        : t.budgetRule(allowance(row), t.eachPeriod[String(row.period)] ?? "", whom(row.scope)),
  ],
  tiers: [["factor"], ({ factor }) => t.tierRule(shown(factor))],
  event_limit: [[], (limit) => t.eventRule(shown(limit.capacity), shown(limit.rate), whom(limit.scope))],
  send_limit: [[], (limit) => t.sendRule(shown(limit.capacity), shown(limit.rate))],
  http_limit: [[], (limit) => t.httpRule(shown(limit.capacity), shown(limit.refill))],
};

export const sentence = (key: string, values: Values) => SENTENCES[key]?.[1](values) ?? "";

/** A row's name, if it has one, then its sentence, then a few words for each field that is left. */
export function summary({ key, fields }: Field, row: Values) {
  const [name = "", ...rest] = fields.map((field) =>
    SENTENCES[key]?.[0].includes(field.key) ? "" : fact(field, row[field.key] ?? null),
  );
  return [name, sentence(key, row), ...rest].filter(Boolean);
}

function fact(field: Field, value: Value) {
  const { kind, title, choices } = field;
  const words = listOf(value).map((item) => (choices.length ? choiceTitle(field, String(item)) : item));
  const text = kind === "list" ? words.join(", ") : asTyped(value, kind);
  if (!text || value === false) return "";
  if (kind === "switch") return title;
  if (kind === "text") return text;
  return kind === "list" && choices.length ? text : t.fact(title, kind === "money" ? sum(value) : text);
}
