import { useState } from "preact/hooks";
import { compact } from "../format";
import { t } from "../i18n";
import { LIVE, useLoad, useSettled } from "../load";
import { Card, Stat } from "../parts/Card";
import { Export, Select, useSearch } from "../parts/Controls";
import { Notes } from "../parts/Notes";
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

export function Activity({ now }: { now: number }) {
  const [searchBox, , search] = useSearch(t.searchActivity);
  const [show, setShow] = useState<Filter>("all");
  const loaded = useLoad("activity", { show, search: useSettled(search), limit: "300" }, LIVE);
  const tools = (
    <>
      {searchBox}
      <Select label={t.show} options={t.filters} value={show} onChange={setShow} />
      <Export table="activity" />
    </>
  );
  return (
    <Await loaded={loaded}>
      {({ counts, notes }) => (
        <>
          <div class="card stats">
            {(Object.keys(KINDS) as Topic[]).map((topic) => (
              <Count key={topic} topic={topic} counts={counts} />
            ))}
          </div>
          <Card title={t.recentActivity} tools={tools}>
            <Notes notes={notes} now={now} />
            {!notes.length &&
              (search || show !== "all" ? (
                <Empty title={t.noMatch} />
              ) : (
                <Empty title={t.noActivity} help={t.noActivityHelp} />
              ))}
          </Card>
        </>
      )}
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
