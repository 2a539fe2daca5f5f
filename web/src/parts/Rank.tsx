import type { ComponentChildren } from "preact";
import type { Spend } from "../api";
import { compact, cost, whole } from "../format";
import { t } from "../i18n";

/** One line of a ranking: a bar behind the name, then tokens and cost. */
export function Rank({
  spend,
  width,
  children,
}: {
  spend: Spend;
  width: string;
  children: ComponentChildren;
}) {
  const estimates = spend.estimated_tokens ? t.estimatedPart(whole(spend.estimated_tokens)) : "";
  return (
    <>
      <span class="label">
        <i class="fill" style={{ width }} />
        {children}
      </span>
      <b
        title={[whole(spend.used_tokens), t.callCount(whole(spend.calls)), estimates]
          .filter(Boolean)
          .join(" · ")}
      >
        {spend.estimated_tokens > spend.used_tokens / 20 && "≈"}
        {compact(spend.used_tokens)}
      </b>
      <span class="cost">{cost(spend)}</span>
    </>
  );
}
