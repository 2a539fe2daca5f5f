import { useState } from "preact/hooks";
import type { Note } from "../api";
import { compact } from "../format";
import { t } from "../i18n";
import { LIVE, useLoad } from "../load";
import { Card, Stat } from "../parts/Card";
import { Export, Select, useSearch } from "../parts/Controls";
import { isRefusal, Notes } from "../parts/Notes";
import { Await, Empty } from "../parts/States";

type Topic = keyof typeof t.topics;
type Filter = keyof typeof t.filters;

const KINDS: Record<Topic, string[]> = {
  budget: ["spent", "busy", "no_fallback", "unpriced"],
  event: ["event"],
  command: ["command"],
  http: ["http"],
  other: ["wake", "send", "loop"],
};

const FILTERS: Record<Filter, (note: Note) => boolean> = {
  all: () => true,
  refusals: (note) => isRefusal(note) && !note.observed,
  changes: (note) => !isRefusal(note) && !note.observed,
  observed: (note) => note.observed,
};

export function Activity({ now }: { now: number }) {
  const loaded = useLoad("activity", { limit: "300" }, LIVE);
  const [searchBox, matches] = useSearch(t.search);
  const [filter, setFilter] = useState<Filter>("all");
  const tools = (
    <>
      {searchBox}
      <Select label={t.show} options={t.filters} value={filter} onChange={setFilter} />
      <Export table="activity" />
    </>
  );
  return (
    <Await loaded={loaded}>
      {({ counts, notes }) => {
        const shown = notes
          .filter(FILTERS[filter])
          .filter((note) =>
            matches(note.reason, note.group_id, note.name, note.remark, note.user_id, note.nickname),
          );
        return (
          <>
            <div class="card stats">
              {(Object.keys(KINDS) as Topic[]).map((topic) => (
                <Count key={topic} topic={topic} counts={counts} />
              ))}
            </div>
            <Card title={t.recentActivity} tools={notes.length > 0 && tools}>
              <Notes notes={shown} now={now} />
              {!shown.length &&
                (notes.length ? (
                  <Empty title={t.noMatch} />
                ) : (
                  <Empty title={t.noActivity} help={t.noActivityHelp} />
                ))}
            </Card>
          </>
        );
      }}
    </Await>
  );
}

function Count({ topic, counts }: { topic: Topic; counts: Record<string, number> }) {
  const sum = (prefix: string) =>
    KINDS[topic].reduce((total, kind) => total + (counts[prefix + kind] ?? 0), 0);
  const [refused, observed] = [sum(""), sum("observed_")];
  return (
    <Stat label={t.topics[topic]} value={compact(refused)} exact={refused} tone={refused ? "" : "idle"}>
      {t.refusedInDay}
      {observed > 0 && <div>{t.observedCount(compact(observed))}</div>}
    </Stat>
  );
}
