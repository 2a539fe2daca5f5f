import type { ComponentChildren } from "preact";
import type { Spend, Unit } from "../api";
import { amountOf, cost, whole } from "../format";
import { t } from "../i18n";
import { share } from "./Meter";

/** One line of a ranking: a bar behind the name, then the measure on show and one other. */
export function Rank(props: { spend: Spend; top?: Spend; unit: Unit; children: ComponentChildren }) {
  const { spend, top = spend, unit } = props;
  const tokens = `${spend.estimated_tokens > spend.used_tokens / 20 ? "≈" : ""}${whole(spend.used_tokens)}`;
  return (
    <>
      <span class="label">
        <i class="fill" style={{ width: share(amountOf(spend, unit), amountOf(top, unit)) }} />
        {props.children}
      </span>
      <b>{{ tokens, cost: cost(spend), calls: whole(spend.calls) }[unit]}</b>
      {unit === "cost" ? (
        <span class="cost long">{tokens + t.inUnit.tokens}</span>
      ) : (
        <span class="cost">{cost(spend)}</span>
      )}
    </>
  );
}
