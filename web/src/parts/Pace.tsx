import type { Answers, LastingBudget } from "../api";
import { amount, budgetTitle, groupTitle, pluginTitle, userTitle } from "../format";
import { t } from "../i18n";
import { LIVE, useLoad } from "../load";
import { link } from "../route";
import { Card, Stat } from "./Card";
import { Badge, Meter } from "./Meter";
import { PaceLine } from "./PaceLine";

/** How the bot's paced budgets are lasting, and whom their shares hold back. */
export function Pace() {
  const month = useLoad("month", {}, LIVE).data;
  if (!month) return <div class="skeleton" />;
  // Only a budget for all that the bot spends can be drawn against the month's total.
  const whole = month.budgets
    .filter((budget) => budget.is_whole_month)
    .sort((a, b) => Number(a.limit) - Number(b.limit))[0];
  return (
    <>
      {whole && (
        <Card
          title={t.thisMonth}
          tools={whole.pace && !month.slowed.length && <small>{t.nobodySlowed}</small>}
        >
          <Figures budget={whole} />
          <PaceLine month={month} budget={whole} />
        </Card>
      )}
      {month.budgets
        .filter((budget) => budget.pace && budget !== whole)
        .map((budget) => (
          <Card key={budget.rule} title={t.paceOf(budgetTitle(budget))}>
            <Figures budget={budget} />
          </Card>
        ))}
      {month.slowed.length > 0 && <Slowed month={month} />}
    </>
  );
}

function Figures({ budget }: { budget: LastingBudget }) {
  const { step } = budget;
  const show = (value: number | string) => amount(value, budget.unit);
  const isAtCeiling = step && budget.mode === "enforced" && Number(step.spent) >= Number(step.ceiling);
  return (
    <div class="stats">
      <Stat label={t.spentSoFar} value={show(budget.used)}>
        {t.evenPace(show(budget.on_pace))}
      </Stat>
      <Stat
        label={t.forecast}
        value={show(budget.forecast)}
        tone={Number(budget.forecast) > Number(budget.limit) ? "fallback" : undefined}
      >
        {t.forecastHelp(show(budget.limit))}
      </Stat>
      {step && (
        <>
          <Stat
            label={t.allowance(step.period)}
            value={show(step.allowance)}
            tone={isAtCeiling ? "stopped" : undefined}
          >
            {(isAtCeiling ? t.ceilingReached : t.spentOfIt)(show(step.spent))}
          </Stat>
          <Stat label={t.eachShare} value={show(step.share)}>
            {t.shareHelp}
          </Stat>
        </>
      )}
    </div>
  );
}

function Slowed({ month }: { month: Answers["month"] }) {
  return (
    <Card title={t.slowed}>
      <ul class="groups">
        {month.slowed.map((one) => (
          <li key={`${one.group_id} ${one.user_id} ${one.plugin}`}>
            <a href={one.plugin ? link("history") : link("group", { id: one.group_id })}>
              <div class="who">
                <bdi>{one.plugin ? pluginTitle(one.plugin) : userTitle(one)}</bdi>
                <small>{one.plugin ? "" : groupTitle(one)}</small>
              </div>
              <div class="meters">
                <Meter budget={one.share} now={month.now} />
              </div>
              <span class="cost" />
              <Badge state={one.share.state} />
            </a>
          </li>
        ))}
      </ul>
    </Card>
  );
}
