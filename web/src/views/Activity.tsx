import { compact } from "../format";
import { t } from "../i18n";
import { LIVE, useLoad } from "../load";
import { Card, Stat } from "../parts/Card";
import { Export, Select, useKeptSearch } from "../parts/Controls";
import { Notes, useLines } from "../parts/Notes";
import { Await, Empty } from "../parts/States";
import { useChoice } from "../route";

type Topic = keyof typeof t.topics;

const KINDS: Record<Topic, string[]> = {
  budget: ["spent", "busy", "no_fallback", "unpriced"],
  event: ["event"],
  command: ["command"],
  http: ["http"],
  other: ["wake", "send", "loop"],
};

export function Activity({ now, limitsHttp }: { now: number; limitsHttp: boolean }) {
  const [searchBox, search] = useKeptSearch(t.searchActivity);
  const [show, setShow] = useChoice("show", t.filters, "all");
  const [lines] = useLines();
  const loaded = useLoad("activity", { show, search, limit: String(lines) }, LIVE);
  const topics = (Object.keys(KINDS) as Topic[]).filter((topic) => topic !== "http" || limitsHttp);
  const tools = (
    <>
      {searchBox}
      <Select label={t.show} options={t.filters} value={show} onChange={setShow} />
      <Export table="activity" query={{ show, search }} />
    </>
  );
  return (
    <Await loaded={loaded}>
      {(activity) => (
        <>
          <div class="card stats">
            {topics.map((topic) => (
              <Count key={topic} topic={topic} counts={activity.counts} />
            ))}
          </div>
          <Card title={t.recentActivity} tools={tools}>
            <Notes activity={activity} now={now} />
            {!activity.notes.length &&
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
