import type { Budget, State } from "../api";
import { budgetTitle, exactAmount, fullness, moment, percent, switchTitle } from "../format";
import { t } from "../i18n";

// An endless fallback is drawn as this much of the limit, and is never shown full.
const ENDLESS = 1.25;

export const share = (part: number, total: number) => `${Math.min(100, (100 * part) / total || 0)}%`;

export function Badge({ state }: { state: State }) {
  return <span class={`badge ${state}`}>{t.states[state]}</span>;
}

/** A budget's bar, with its fallback stretch, its figures and what happens next. */
export function Meter({ budget, now, titled }: { budget: Budget; now: number; titled?: boolean }) {
  const { unit, mode, state } = budget;
  const [used, limit] = [Number(budget.used), Number(budget.limit)];
  const end = budget.hard === null ? Math.max(limit, used) * ENDLESS : Number(budget.hard);
  const hasFallback = end > limit;
  const extra = budget.hard === null ? "∞" : exactAmount(end - limit, unit);
  const tone = `meter ${mode === "enforced" ? state : "idle"}`;
  if (switchTitle(budget)) {
    return (
      <div class={tone}>
        <div class="figures">
          <span class="name">{budgetTitle(budget)}</span>
          <Outlook budget={budget} now={now} hasFallback={hasFallback} />
        </div>
      </div>
    );
  }
  return (
    <div class={tone}>
      <div class="figures">
        <span>
          {titled && <span class="name">{budgetTitle(budget)}</span>}
          <b>{exactAmount(used, unit, limit)}</b> / {exactAmount(limit, unit)}
          {titled && t.inUnit[unit]}
          {hasFallback && ` ${t.plusFallback(extra)}`}
          {Number(budget.granted) > 0 && ` · ${t.granted(exactAmount(budget.granted, unit))}`}
        </span>
        <Outlook budget={budget} now={now} hasFallback={hasFallback} />
      </div>
      <div class="track" role="img" aria-label={`${budgetTitle(budget)} ${percent(fullness(budget))}`}>
        <span class="main" style={{ width: end ? share(limit, end) : "100%" }}>
          <i style={{ width: limit ? share(used, limit) : "100%" }} />
        </span>
        {hasFallback && (
          <span class="spare">
            <i style={{ width: share(Math.max(0, used - limit), end - limit) }} />
          </span>
        )}
      </div>
    </div>
  );
}

function Outlook({ budget, now, hasFallback }: { budget: Budget; now: number; hasFallback: boolean }) {
  const { mode, changes_at } = budget;
  if (mode === "off_hours" && changes_at) return <span>{t.inForceFrom(moment(changes_at, now))}</span>;
  if (mode !== "enforced") return <span>{t.modes[mode]}</span>;
  if (budget.runs_out_at) {
    const say = hasFallback && budget.state === "normal" ? t.fallsBack : t.runsOut;
    return (
      <span class="soon" title={t.atThisPace}>
        {say(moment(budget.runs_out_at, now))}
      </span>
    );
  }
  if (changes_at && (changes_at < budget.resets_at || switchTitle(budget))) {
    return <span>{t.inForceUntil(moment(changes_at, now))}</span>;
  }
  if (switchTitle(budget)) return null;
  const showsReset = budget.state !== "normal" || budget.period !== "day";
  return (
    <span>
      {showsReset && Number(budget.limit) > 0
        ? t.resets(moment(budget.resets_at, now))
        : percent(fullness(budget))}
    </span>
  );
}
