import type { Answers, Part, Unit } from "../api";
import { cachedShare, compact, groupDetail, groupTitle, isoDay, pluginTitle, whole } from "../format";
import type { Query } from "../host";
import { t } from "../i18n";
import { SLOW, useLoad } from "../load";
import { Breakdown } from "../parts/Breakdown";
import { Card, CostStat, Stat } from "../parts/Card";
import { Chart, MOST_SERIES, toneOf } from "../parts/Chart";
import { Export, LongList, Segmented } from "../parts/Controls";
import { Rank } from "../parts/Rank";
import { Await, Empty } from "../parts/States";
import { go, link, useChoice } from "../route";

type Split = keyof typeof t.splits;

const WEEK = 7 * 86_400_000;

const titleOf = (split: Split, name: string) =>
  split === "plugin"
    ? pluginTitle(name) || t.noPlugin
    : (split === "purpose" && t.purposes[name]) || name || t.unknown;

export function History({ query, now, isInMoney }: { query: Query; now: number; isInMoney: boolean }) {
  const [unit, setUnit] = useChoice("unit", t.units, isInMoney ? "cost" : "tokens");
  const [split, setSplit] = useChoice("by", t.splits, "model");
  const [range] = useChoice("range", t.ranges, "7d");
  const { group = "", from = isoDay(now - WEEK), to = isoDay(now) } = query;
  const spanned = { group_id: group, ...(range === "dates" ? { from, to } : { range }) } as Query;
  const asked = { ...spanned, by: split, unit };
  const loaded = useLoad("history", asked, SLOW);
  const narrow = (change: Query) => go("history", { ...query, ...change });
  const dateInput = (key: string, value: string, label: string) => (
    <input
      type="date"
      aria-label={label}
      value={value}
      min="2000-01-01"
      required
      onChange={({ currentTarget: input }) => input.validity.valid && narrow({ [key]: input.value })}
    />
  );

  return (
    <>
      <div class="toolbar">
        <GroupPicker value={group} onChange={(id) => narrow({ group: id })} />
        {range === "dates" && (
          <span class="line">
            {dateInput("from", from, t.firstDay)} – {dateInput("to", to, t.lastDay)}
          </span>
        )}
        <Segmented
          label={t.range}
          options={t.ranges}
          value={range}
          onChange={(to) => narrow({ range: to })}
        />
      </div>
      <Await loaded={loaded}>
        {(history) => {
          if (!history.total.calls && !history.total.used_tokens) {
            return (
              <section class="card">
                <Empty title={t.noHistory} help={t.noHistoryHelp} />
              </section>
            );
          }
          const series = history[`${split}s`]
            .slice(0, MOST_SERIES)
            .map(({ name }) => ({ name, title: titleOf(split, name) }));
          const tools = (
            <>
              <Segmented label={t.measure} options={t.units} value={unit} onChange={setUnit} />
              <Segmented label={t.splitBy} options={t.splits} value={split} onChange={setSplit} />
              <Export table="history" query={asked} />
            </>
          );
          return (
            <>
              <Summary total={history.total} />
              <Card title={t.steps[history.step]} tools={tools}>
                <Chart history={history} unit={unit} series={series} />
              </Card>
              <div class="columns">
                <Card title={t.models} tools={<Export table="models" query={asked} />}>
                  <Parts parts={history.models} split="model" isLegend={split === "model"} unit={unit} />
                </Card>
                <Card title={t.purposesTitle} tools={<Export table="purposes" query={asked} />}>
                  <Parts
                    parts={history.purposes}
                    split="purpose"
                    isLegend={split === "purpose"}
                    unit={unit}
                  />
                </Card>
              </div>
              {(split === "plugin" || history.plugins.some(({ name }) => name)) && (
                <Card title={t.plugins} tools={<Export table="plugins" query={asked} />}>
                  <Parts parts={history.plugins} split="plugin" isLegend={split === "plugin"} unit={unit} />
                </Card>
              )}
              <Breakdown query={spanned} />
              {!group && (
                <Card title={t.topGroups} tools={<Export table="top_groups" query={asked} />}>
                  <ul class="ranking">
                    {history.top_groups.map((top) => (
                      <li key={top.group_id}>
                        <a href={link("history", { ...query, group: top.group_id })}>
                          <Rank spend={top} top={history.top_groups[0]} unit={unit}>
                            <bdi>{groupTitle(top)}</bdi>
                            <small>{groupDetail(top)}</small>
                          </Rank>
                        </a>
                      </li>
                    ))}
                  </ul>
                </Card>
              )}
            </>
          );
        }}
      </Await>
    </>
  );
}

function Summary({ total }: { total: Answers["history"]["total"] }) {
  return (
    <div class="card stats">
      <Stat label={t.units.tokens} value={compact(total.used_tokens)} exact={total.used_tokens}>
        {t.inAndOut(compact(total.input_tokens + total.cached_tokens), compact(total.output_tokens))}
        {total.estimated_tokens > 0 && <div>{t.estimatedPart(compact(total.estimated_tokens))}</div>}
      </Stat>
      <CostStat label={t.units.cost} spend={total} />
      <Stat label={t.cached} value={cachedShare(total)}>
        {whole(total.cached_tokens)}
        {t.inUnit.tokens}
      </Stat>
      <Stat
        label={t.trimmed}
        value={compact(total.trimmed_tokens)}
        exact={total.trimmed_tokens}
        tone={total.trimmed_tokens ? "" : "idle"}
      >
        {t.trimmedHelp}
      </Stat>
    </div>
  );
}

function Parts({
  parts,
  split,
  isLegend,
  unit,
}: {
  parts: Part[];
  split: Split;
  isLegend: boolean;
  unit: Unit;
}) {
  return (
    <LongList class="ranking" items={parts}>
      {(part) => (
        <li key={part.name}>
          <div>
            <Rank spend={part} top={parts[0]} unit={unit}>
              {isLegend && <i class={`dot ${toneOf(parts.indexOf(part))}`} />}
              <bdi>{titleOf(split, part.name)}</bdi>
            </Rank>
          </div>
        </li>
      )}
    </LongList>
  );
}

function GroupPicker({ value, onChange }: { value: string; onChange: (id: string) => void }) {
  const known = useLoad("choices").data?.group ?? [];
  const options = new Map([["", t.allGroups]]);
  for (const id of ["@private", "@unattributed", value])
    options.set(id, options.get(id) ?? t.accounts[id] ?? id);
  for (const { id, label } of known) options.set(id, label ? `${label} · ${id}` : id);
  return (
    <select aria-label={t.groups} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {[...options].map(([id, label]) => (
        <option key={id} value={id}>
          {label}
        </option>
      ))}
    </select>
  );
}
