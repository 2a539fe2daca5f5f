// What the admin API answers. Times are milliseconds since the epoch; money is a decimal string.

export type State = "normal" | "fallback" | "stopped";
export type Unit = "tokens" | "cost" | "calls";
export type Period = "hour" | "day" | "week" | "month";
export type Value = string | number | boolean | null | Value[] | Values;
export type Values = { [key: string]: Value };

export interface Spend {
  used_tokens: number;
  cost: string;
  calls: number;
  cached_tokens: number;
  estimated_tokens: number;
  unpriced_calls: number;
  guessed_cost: string;
}

export interface FullSpend extends Spend {
  input_tokens: number;
  output_tokens: number;
  trimmed_tokens: number;
}

export interface Budget {
  rule: string;
  scope: string;
  period: Period;
  unit: Unit;
  /** The groups or users to whom a shared budget is confined. */
  only: string[];
  models: string[];
  plugins: string[];
  purposes: string[];
  mode: "enforced" | "observed" | "exempt" | "off_hours";
  /** Of a paced budget: the whole, the most for one step of its period, or one caller's share of that. */
  pace: "" | "whole" | "step" | "share";
  state: State;
  used: number | string;
  limit: number | string;
  hard: number | string | null;
  granted: number | string;
  resets_at: number;
  /** When its hours and days next begin or end. */
  changes_at: number | null;
  runs_out_at: number | null;
}

export interface LastingBudget extends Budget {
  is_whole_month: boolean;
  forecast: number | string;
  /** What an even pace would have spent by now. */
  on_pace: number | string;
  step: ({ period: Period } & Record<"spent" | "allowance" | "ceiling" | "share", number | string>) | null;
}

/** What a grant, a reset or taking back leads to. */
export interface Adjusted {
  budgets: Budget[];
  state: State;
  held_by: Budget | null;
}

export interface Label {
  group_id: string;
  name: string;
  remark: string;
}

export interface Spender extends Spend {
  state: State;
  state_rule: string;
  budgets: Budget[];
}

export interface Group extends Label, Spender {
  /** Of old turns in each call, if they are why it is over its limit. */
  history_tokens: number;
}

export interface Member extends Spender {
  user_id: string;
  nickname: string;
}

export interface Call {
  at: number;
  excerpt: string;
  model: string;
  purpose: string;
  plugin: string;
  inferred: boolean;
  used_tokens: number;
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  cost: string | null;
  seller: string;
  price_source: string;
  price_name: string;
  estimated: boolean;
}

export interface Part extends Spend {
  name: string;
}

export interface Bar extends FullSpend {
  start: number;
  end: number;
  parts: Part[];
}

export interface Note extends Label {
  at: number;
  kind: string;
  observed: boolean;
  user_id: string;
  nickname: string;
  times: number;
  until: number | null;
  /** Its time has passed or, with no `until`, it was lifted before that. */
  ended: boolean;
  reason: string;
}

export interface Field {
  key: string;
  kind: string;
  title: string;
  help: string;
  source: "" | "provider" | "group" | "command" | "plugin";
  local: boolean;
  required: boolean;
  default: Value;
  choices: string[];
  labels: string[];
  fields: Field[];
}

export interface Choice {
  id: string;
  label: string;
}

export interface Verdict {
  mistakes: Record<string, string>;
  stale: string[];
  /** The settings are already as the change would leave them. */
  in_force: boolean;
}

export type Cause = "system" | "tools" | "history";
export type PromptPart = Cause | "turn" | "media";

export interface CacheBreak {
  cause: Cause;
  plugin: string | null;
  calls: number;
  tokens: number;
  cost: string;
  guessed: boolean;
}

/** The request that takes a piece of advice. */
export interface Change {
  route: string;
  body: object;
}

export type Finding = {
  group: Label | null;
  calls: number;
  saving: string;
  guessed: boolean;
  change: Change | null;
} & (
  | { kind: "cap"; share: number; cap: number; tokens: number }
  | ({ kind: "cache" } & CacheBreak)
  | { kind: "unasked"; plugin: string; cost: string; replies: string; limit: string }
);

export interface Answers {
  status: {
    enabled: boolean;
    now: number;
    timezone: string;
    currency: string;
    store: { kind: "sqlite" | "redis"; healthy: boolean };
    problems: { key: string; message: string }[];
    set_up: { key: string; done: boolean; message: string }[];
    progress: { key: string; message: string; done: number; total: number }[];
    host: string;
    limits_http: boolean;
    has_monthly_budget: boolean;
  };
  usage: {
    now: number;
    window_end: number;
    total: FullSpend;
    callers: Record<"named" | "inferred" | "unknown", number>;
    states: Record<State, number>;
    found: number;
    known: number;
    groups: Group[];
    others: Group[];
    pools: Budget[];
  };
  month: {
    now: number;
    start: number;
    end: number;
    days: { end: number; total: string }[];
    budgets: LastingBudget[];
    slowed: (Label & { user_id: string; nickname: string; plugin: string; share: Budget })[];
  };
  members: { members: Member[]; people: number; stopped: number };
  calls: { calls: Call[]; more: boolean };
  history: {
    step: Period;
    total: FullSpend;
    bars: Bar[];
    models: Part[];
    purposes: Part[];
    plugins: Part[];
    top_groups: (Label & Spend)[];
  };
  breakdown: {
    total: FullSpend & { inferred_calls: number };
    prompt: Record<PromptPart, number>;
    added: { part: PromptPart; plugin: string; tokens: number }[];
    cache_breaks: CacheBreak[];
  };
  advice: { days: number; spent: string; findings: Finding[] };
  activity: { counts: Record<string, number>; notes: Note[]; more: boolean };
  settings: {
    fields: Field[];
    values: Values;
    /** What a mistake in the host's own form holds back, as it was typed there. */
    typed: Values;
    mistakes: Verdict["mistakes"];
    has_admins: boolean;
  };
  welcome: { due: boolean };
  estimate: {
    a_day: string | null;
    prompt: number;
    output: number;
    replies_lately: number | null;
    models: { provider: string; model: string; cost: string; guessed: boolean; replies: number | null }[];
  };
  group: {
    fields: Field[];
    values: Values;
    global_limit: number;
    is_listed: boolean;
    has_wake_words: boolean;
    context_cap: number | null;
  };
  choices: {
    providers_complete: boolean;
    provider: Choice[];
    group: Choice[];
    command: Choice[];
    plugin: Choice[];
  };
}
