import { useState } from "preact/hooks";
import type { Change, Finding } from "../api";
import { groupTitle, money, percent, pluginTitle, whole } from "../format";
import { messageOf, post } from "../host";
import { t } from "../i18n";
import { reloadAll, SLOW, useLoad } from "../load";
import { link } from "../route";
import { roughly } from "./Breakdown";
import { Card } from "./Card";

function wordsFor(finding: Finding) {
  const calls = whole(finding.calls);
  if (finding.kind === "cap") {
    return t.advice.cap(percent(finding.share), `${finding.cap / 1000}k`, calls, whole(finding.tokens));
  }
  const plugin = pluginTitle(finding.plugin ?? "");
  if (finding.kind === "cache") return t.advice.cache(finding.cause, plugin, calls, whole(finding.tokens));
  return t.advice.unasked(plugin, calls, money(finding.cost), money(finding.replies), money(finding.limit));
}

/** What would have made the last days cheaper, for the bot or for one group. As a rule, nothing. */
export function Advice({ groupId = "" }: { groupId?: string }) {
  const advice = useLoad("advice", { group_id: groupId }, SLOW).data;
  const [isSaving, setSaving] = useState(false);
  const [news, setNews] = useState<{ isBad: boolean; text: string }>();
  if (!advice || !(advice.findings.length || news)) return null;

  async function take({ route, body }: Change, label: string) {
    setSaving(true);
    await post(route, body).then(
      () => setNews({ isBad: false, text: t.advice.taken(label) }),
      (error: unknown) => setNews({ isBad: true, text: messageOf(error) }),
    );
    await reloadAll();
    setSaving(false);
  }

  return (
    <Card title={t.advice.title}>
      <ul class="advice">
        {advice.findings.map((finding) => {
          const { title, evidence, button } = wordsFor(finding);
          const { group, change } = finding;
          return (
            <li key={`${group?.group_id} ${title}`}>
              <div>
                <b>
                  {group && !groupId && <bdi>{t.advice.inGroup(groupTitle(group))}</bdi>}
                  {title}
                </b>
                <p class="help">
                  {evidence}{" "}
                  <a href={link("history", { group: group?.group_id ?? "" })}>{t.advice.figures}</a>
                </p>
              </div>
              <div class="saving">
                <strong>{roughly(finding.saving, finding.guessed)}</strong>
                <small>{t.advice.saved(advice.days, money(advice.spent))}</small>
              </div>
              {change && (
                <button
                  type="button"
                  class="primary"
                  disabled={isSaving}
                  onClick={() => take(change, button)}
                >
                  {button}
                </button>
              )}
            </li>
          );
        })}
        {news && (
          <li role={news.isBad ? "alert" : "status"}>
            <p class={news.isBad ? "mistake" : undefined}>{news.text}</p>
          </li>
        )}
      </ul>
    </Card>
  );
}
