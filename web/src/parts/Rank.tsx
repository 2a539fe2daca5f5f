import type { ComponentChildren } from "preact";
import type { Spend } from "../api";
import { compact, cost, whole } from "../format";
import { t } from "../i18n";

/** One line of a ranking: a bar behind the name, then tokens (or calls) and cost. */
export function Rank({
  spend,
  width,
  showsCalls,
  children,
}: {
  spend: Spend;
  width: string;
  showsCalls?: boolean;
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
        {!showsCalls && spend.estimated_tokens > spend.used_tokens / 20 && "≈"}
        {compact(showsCalls ? spend.calls : spend.used_tokens)}
      </b>
      <span class="cost">{cost(spend)}</span>
    </>
  );
}
