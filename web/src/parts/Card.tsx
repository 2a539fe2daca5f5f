import type { ComponentChildren } from "preact";
import type { Spend } from "../api";
import { cost, money, precise, whole } from "../format";
import { t } from "../i18n";
import { link } from "../route";

export function Card(props: { title: string; tools?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.tools && <div class="tools">{props.tools}</div>}
      </header>
      {props.children}
    </section>
  );
}

export function Stat(props: {
  label: string;
  value: string;
  exact?: number;
  tone?: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="stat">
      <span>{props.label}</span>
      <strong class={props.tone}>{props.value}</strong>
      <small>
        {props.exact && precise(props.exact) !== props.value ? <div>{whole(props.exact)}</div> : null}
        {props.children}
      </small>
    </div>
  );
}

export function CostStat({ label, spend }: { label: string; spend: Spend }) {
  return (
    <Stat label={label} value={cost(spend)}>
      {Number(spend.guessed_cost) > 0 ? (
        <a href={link("settings", { page: "budgets" })}>{t.guessed(money(spend.guessed_cost))}</a>
      ) : spend.unpriced_calls ? (
        t.unpriced(whole(spend.unpriced_calls))
      ) : (
        t.callCount(whole(spend.calls))
      )}
    </Stat>
  );
}
