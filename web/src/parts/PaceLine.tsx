import type { Answers, LastingBudget } from "../api";
import { day, money } from "../format";
import { t } from "../i18n";

const HEADROOM = 1.08;
const DAY = 86_400_000;

/** The month's running total against the line that would just spend the budget, and where it is heading. */
export function PaceLine({ month, budget }: { month: Answers["month"]; budget: LastingBudget }) {
  const { start, end, now } = month;
  const [used, limit, forecast] = [Number(budget.used), Number(budget.limit), Number(budget.forecast)];
  // A wild forecast runs off the top, rather than flatten all the rest.
  const top = HEADROOM * Math.max(limit, used, Math.min(forecast, 1.5 * limit));
  const x = (at: number) => (100 * (at - start)) / (end - start);
  const y = (sum: number) => 100 - (100 * sum) / top;
  const point = (at: number, sum: number) => `${x(at)},${y(sum)}`;
  const past = month.days.filter((one) => one.end < now).map((one) => point(one.end, Number(one.total)));
  const spent = [point(start, 0), ...past, point(now, used)].join(" ");
  const tone = forecast > limit ? "over" : "";
  return (
    <figure class={`pace-line ${tone}`}>
      <div role="img" aria-label={t.paceLine(money(used), money(budget.on_pace), money(forecast))}>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          <polygon points={`${spent} ${point(now, 0)}`} />
          <polyline class="limit" points={`${point(start, limit)} ${point(end, limit)}`} />
          <polyline class="even" points={`${point(start, 0)} ${point(end, limit)}`} />
          <polyline class="forecast" points={`${point(now, used)} ${point(end, forecast)}`} />
          <polyline class="spent" points={spent} />
        </svg>
        <span style={{ top: `${y(limit)}%` }}>{money(limit)}</span>
        <i style={{ left: `${x(now)}%`, top: `${y(used)}%` }} />
      </div>
      <figcaption>
        <span>{day(start)}</span>
        <span class="keys">
          <span class="spent">{t.spentSoFar}</span>
          <span class="even">{t.evenPaceLine}</span>
          <span class="forecast">{t.forecast}</span>
        </span>
        <span>{day(end - DAY)}</span>
      </figcaption>
    </figure>
  );
}
