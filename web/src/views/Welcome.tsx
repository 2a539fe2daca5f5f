// A new install's first minute: three questions that end in a working guard.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Answers, Field } from "../api";
import { Estimate } from "../form/Estimate";
import { Form, useForm } from "../form/Form";
import { Setting } from "../form/Setting";
import { asTyped } from "../form/sentences";
import { likelierZone } from "../format";
import { post } from "../host";
import { t } from "../i18n";
import { reloadAll, useLoad, useSettled } from "../load";
import { Await } from "../parts/States";
import { go } from "../route";
import { Bound, useSettingsDraft } from "./Settings";

const CURRENCIES = ["CNY", "USD", "HKD", "TWD", "JPY", "EUR", "GBP"];
const MEMORIES = { short: 8000, medium: 16_000, long: 64_000, all: null };
const TOKEN_LIMITS = ["daily_token_limit", "private_daily_token_limit", "unattributed_daily_token_limit"];
const ACTION = "over_limit_policy.action";
const FALLBACK = "over_limit_policy.fallback_provider_id";

export function Welcome({ isFirst, onDone }: { isFirst: boolean; onDone: () => void }) {
  const loaded = useLoad("settings");
  async function finish() {
    // If this is lost, the worst is that the questions come once more.
    await post("welcome", {}).catch(() => {});
    await reloadAll();
    onDone();
    go("today");
  }
  return (
    <Await loaded={loaded}>
      {(settings) => <Questions settings={settings} isFirst={isFirst} onDone={finish} />}
    </Await>
  );
}

function Questions(props: { settings: Answers["settings"]; isFirst: boolean; onDone: () => void }) {
  const { settings, isFirst, onDone } = props;
  const words = t.welcome;
  const draft = useSettingsDraft(settings);
  const { values, set } = draft;
  const field = (key: string) =>
    settings.fields.flatMap((one) => [one, ...one.fields]).find((one) => one.key === key) as Field;
  const [model, setModel] = useState("");
  const [isLifting, setLifting] = useState(settings.values.monthly_budget === null);
  const [isMoving, setMoving] = useState(values[ACTION] === "fallback_provider" || !!values[FALLBACK]);
  const budget = String(values.monthly_budget ?? "").trim();
  const estimate = useLoad("estimate", {
    monthly_budget: useSettled(budget),
    context_cap: String(values.context_cap ?? ""),
    currency: String(values.currency),
    model: useSettled(model.trim()),
  }).data;

  // A limit that the operator has chosen is theirs to change.
  const [usual] = useState(() => TOKEN_LIMITS.filter((key) => values[key] === field(key).default));
  useEffect(() => {
    for (const key of usual) set(key, budget && isLifting ? -1 : field(key).default);
  }, [!budget, isLifting]);
  const [zone] = useState(isFirst && !values.timezone ? likelierZone() : "");
  useEffect(() => {
    if (isFirst) set("context_cap", MEMORIES.medium);
    if (zone) set("timezone", zone);
  }, []);

  function move(isOn: boolean) {
    setMoving(isOn);
    set(ACTION, isOn ? "fallback_provider" : "stop_llm");
    const [cheapest, dearer] = [...(estimate?.models ?? [])].sort((a, b) => Number(a.cost) - Number(b.cost));
    const isClear = cheapest && dearer && Number(cheapest.cost) < Number(dearer.cost);
    set(FALLBACK, isOn && isClear ? cheapest.provider : "");
  }

  const caps = new Set([...Object.values(MEMORIES), settings.values.context_cap as number | null]);
  return (
    <Form class="welcome card" draft={draft} onSaved={onDone}>
      <header>
        <h1>{words.title}</h1>
        <p class="help">{words.lead}</p>
      </header>
      <Question title={words.cost}>
        <div class="sum">
          <Setting
            field={{ ...field("monthly_budget"), help: "" }}
            path="monthly_budget"
            value={values.monthly_budget ?? null}
            placeholder={words.costExample}
            unit=""
            onChange={(value) => set("monthly_budget", value)}
          />
          <Bound
            field={{
              ...field("currency"),
              help: "",
              kind: "choice",
              choices: [...new Set([...CURRENCIES, String(values.currency)])],
            }}
            draft={draft}
          />
        </div>
        {estimate && <Estimate estimate={estimate} model={model} onModel={setModel} />}
        {budget && usual.length > 0 && (
          <Option type="checkbox" isOn={isLifting} onPick={() => setLifting(!isLifting)} title={words.lift}>
            {words.liftHelp(asTyped(field("daily_token_limit").default, "amount"))}
          </Option>
        )}
        {zone && (
          <Option
            type="checkbox"
            isOn={!!values.timezone}
            onPick={() => set("timezone", values.timezone ? "" : zone)}
            title={words.zone(zone)}
          >
            {words.zoneHelp}
          </Option>
        )}
      </Question>
      <Question title={words.tight}>
        <div class="options">
          <Option name="tight" isOn={!isMoving} onPick={() => move(false)} title={words.pause}>
            {budget ? words.pauseHelp : words.pauseGroupHelp}
          </Option>
          <Option name="tight" isOn={isMoving} onPick={() => move(true)} title={words.move}>
            {budget ? words.moveHelp : words.moveGroupHelp}
          </Option>
        </div>
        {isMoving && <Fallback field={field("fallback_provider_id")} />}
      </Question>
      <Question title={words.memory}>
        <div class="options">
          {[...caps].map((cap) => {
            const name = (Object.keys(MEMORIES) as (keyof typeof MEMORIES)[]).find(
              (key) => MEMORIES[key] === cap,
            );
            return (
              <Option
                key={cap}
                name="memory"
                isOn={values.context_cap === cap}
                onPick={() => set("context_cap", cap)}
                title={words.memories[name ?? "own"]}
              >
                {cap && cap > 0 ? words.capHelp(`${cap / 1000}k`) : words.noCapHelp}
              </Option>
            );
          })}
        </div>
        <p class="help">{words.memoryHelp}</p>
      </Question>
      <div class="ending">
        <Bound field={field("language")} draft={draft} />
        {draft.error && (
          <p class="mistake" role="alert">
            {draft.error}
          </p>
        )}
        {draft.stale.length > 0 && (
          <button type="button" onClick={draft.takeNewer}>
            {t.loadNewer}
          </button>
        )}
        <button type="button" class="quiet" onClick={onDone}>
          {isFirst ? words.skip : t.discard}
        </button>
        <button type="submit" class="primary" disabled={draft.phase === "saving"}>
          {isFirst ? words.start : t.save}
        </button>
      </div>
    </Form>
  );
}

function Fallback({ field }: { field: Field }) {
  const { draft, choices } = useForm();
  const help = choices?.providers_complete ? t.welcome.pickModel : t.welcome.typeModel;
  return (
    <Setting
      field={{ ...field, title: t.welcome.cheaperModel, help }}
      path={FALLBACK}
      value={draft.values[FALLBACK] ?? ""}
      onChange={(value) => draft.set(FALLBACK, value)}
    />
  );
}

function Question({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

interface OptionProps {
  type?: "radio" | "checkbox";
  name?: string;
  title: string;
  isOn: boolean;
  onPick: () => void;
  children: ComponentChildren;
}

function Option({ type = "radio", name, title, isOn, onPick, children }: OptionProps) {
  return (
    <label class="option">
      <input type={type as "radio"} name={name} checked={isOn} onChange={onPick} />
      <b>{title}</b>
      <small>{children}</small>
    </label>
  );
}
