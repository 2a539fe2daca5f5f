import type { Answers, Budget, Group, Unit } from "../api";
import {
  cachedShare,
  compact,
  cost,
  dayAndClock,
  duration,
  fullness,
  groupDetail,
  groupTitle,
  precise,
  whole,
  whyStopped,
} from "../format";
import { t } from "../i18n";
import { LIVE, SLOW, useLoad } from "../load";
import { Advice } from "../parts/Advice";
import { Budgets } from "../parts/Budgets";
import { Card, CostStat, Stat } from "../parts/Card";
import { Chart } from "../parts/Chart";
import { Export, FIRST_ROWS, More, Segmented, Select, useKeptSearch } from "../parts/Controls";
import { Badge, Meter } from "../parts/Meter";
import { Pace } from "../parts/Pace";
import { Await, Empty } from "../parts/States";
import { keep, link, useChoice, useCount } from "../route";

type Usage = Answers["usage"];

export function Today({ host, isInMoney }: { host: string; isInMoney: boolean }) {
  const [searchBox, search] = useKeptSearch(t.searchGroups);
  const [unit] = useChoice("unit", t.units, isInMoney ? "cost" : "tokens");
  const [sort, setSort] = useChoice("sort", t.sorts, unit);
  const [state, setState] = useChoice("state", t.stateFilters, "all");
  const [limit, setLimit] = useCount("rows", FIRST_ROWS);
  const asked = { search, sort, state };
  const loaded = useLoad("usage", { ...asked, limit: String(limit) }, LIVE);
  const history = useLoad("history", { range: "24h" }, SLOW).data;
  const tools = (
    <>
      {searchBox}
      <Select label={t.show} options={t.stateFilters} value={state} onChange={setState} />
      <Select label={t.sortBy} options={t.sorts} value={sort} onChange={setSort} />
      <Export table="groups" query={asked} />
    </>
  );
  return (
    <Await loaded={loaded}>
      {(usage) => (
        <>
          {isInMoney && <Pace />}
          <section class="card" aria-label={t.views.today}>
            <Summary usage={usage} />
            <Callers usage={usage} />
            {history && history.total.calls > 0 && (
              <figure>
                <figcaption class="toolbar">
                  <span class="help">{t.lastDayChart[unit]}</span>
                  <Segmented
                    label={t.measure}
                    options={t.units}
                    value={unit}
                    onChange={(to) => keep({ unit: to, sort: "" })}
                  />
                </figcaption>
                <Chart history={history} unit={unit} />
              </figure>
            )}
          </section>
          {usage.pools.length > 0 && (
            <Card title={t.pools} tools={<Export table="budgets" query={{ show: "shared" }} />}>
              <Budgets budgets={usage.pools} target={{}} title={t.pools} now={usage.now} />
            </Card>
          )}
          {!isInMoney && usage.pools.some((pool) => pool.pace) && <Pace />}
          <Advice />
          {usage.known > 0 ? (
            <Card title={t.groups} tools={tools}>
              <ul class="groups">
                {usage.groups.map((group) => (
                  <Row key={group.group_id} group={group} usage={usage} unit={unit} />
                ))}
              </ul>
              <More shown={usage.groups.length} total={usage.found} onMore={setLimit} />
              {!usage.found && <Empty title={search || state !== "all" ? t.noMatch : t.noSpendYet} />}
            </Card>
          ) : (
            <FirstSteps host={host} />
          )}
          {usage.others.length > 0 && (
            <Card title={t.outsideGroups}>
              <ul class="groups">
                {usage.others.map((group) => (
                  <Row key={group.group_id} group={group} usage={usage} unit={unit} />
                ))}
              </ul>
            </Card>
          )}
        </>
      )}
    </Await>
  );
}

function Summary({ usage: { total, states, now, window_end } }: { usage: Usage }) {
  const { stopped, fallback } = states;
  return (
    <div class="stats">
      <Stat label={t.tokensToday} value={compact(total.used_tokens)} exact={total.used_tokens}>
        {t.cachedOfInput(cachedShare(total))}
      </Stat>
      <CostStat label={t.costToday} spend={total} />
      <Stat
        label={t.overLimit}
        value={whole(stopped + fallback)}
        tone={stopped ? "stopped" : fallback ? "fallback" : "idle"}
      >
        {t.overLimitDetail(stopped, fallback)}
      </Stat>
      <Stat label={t.resetsIn} value={duration(window_end - now)}>
        {dayAndClock(window_end)}
      </Stat>
    </div>
  );
}

function Callers({ usage: { callers, total } }: { usage: Usage }) {
  if (!callers.inferred && !callers.unknown) return null;
  const share = (calls: number) => `${Math.round((1000 * calls) / total.calls) / 10}%`;
  return (
    <figure>
      <figcaption class="help">
        {t.callers(share(callers.named), share(callers.inferred), share(callers.unknown))}
      </figcaption>
    </figure>
  );
}

function FirstSteps({ host }: { host: string }) {
  return (
    <section class="card">
      <Empty title={t.noSpendYet} help={t.nextSteps[host] ?? t.nextStep}>
        <a class="button" href={link("settings")}>
          {t.reviewLimits}
        </a>
      </Empty>
    </section>
  );
}

/** When it runs out, for sorting: at once if it has. */
function endOf({ mode, state, runs_out_at }: Budget) {
  if (mode !== "enforced") return Number.MAX_SAFE_INTEGER;
  return state === "normal" ? (runs_out_at ?? Number.MAX_SAFE_INTEGER) : 0;
}

function Row({ group, usage: { now, pools }, unit }: { group: Group; usage: Usage; unit: Unit }) {
  const daily = group.budgets.find((budget) => t.rules[budget.rule]);
  // Of its other budgets, only one that is nearer to its end than the daily limit earns a line here.
  const [tightest] = group.budgets
    .filter((budget) => budget !== daily)
    .sort((a, b) => endOf(a) - endOf(b) || fullness(b) - fullness(a));
  const other =
    tightest &&
    (!daily ||
      (tightest.state !== "normal" && tightest.mode !== "off_hours") ||
      endOf(tightest) < endOf(daily) ||
      fullness(tightest) > Math.max(0.5, fullness(daily))) &&
    tightest;
  const isStoppedByPool =
    group.state === "stopped" && !group.budgets.some(({ rule }) => rule === group.state_rule);
  return (
    <li>
      <a href={link("group", { id: group.group_id, unit: unit === "tokens" ? "" : unit })}>
        <div class="who">
          <bdi>{groupTitle(group)}</bdi>
          <small>{groupDetail(group)}</small>
        </div>
        <div class="meters">
          {daily ? (
            <Meter budget={daily} now={now} />
          ) : (
            <div class="figures">
              <span>
                <b>{precise(group.used_tokens)}</b>
                {t.inUnit.tokens}
              </span>
              {!other && group.group_id !== "@private" && <span>{t.noLimit}</span>}
            </div>
          )}
          {other && <Meter budget={other} now={now} titled />}
          {isStoppedByPool && <small>{whyStopped(group, pools)}</small>}
          {group.history_tokens > 0 && <small>{t.longHistory}</small>}
        </div>
        <span class="cost">{unit === "calls" ? t.callCount(whole(group.calls)) : cost(group)}</span>
        <Badge state={group.state} />
      </a>
    </li>
  );
}
