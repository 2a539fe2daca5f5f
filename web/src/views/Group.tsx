import { useState } from "preact/hooks";
import type { Answers, Member, Unit } from "../api";
import { GroupDialog, hasUnsavedEdits } from "../form/GroupForm";
import {
  cachedShare,
  compact,
  dayAndClock,
  duration,
  groupDetail,
  groupTitle,
  userTitle,
  whole,
  whyStopped,
} from "../format";
import { t } from "../i18n";
import { LIVE, useLoad } from "../load";
import { Advice } from "../parts/Advice";
import { Breakdown } from "../parts/Breakdown";
import { Budgets } from "../parts/Budgets";
import { Card, CostStat, Stat } from "../parts/Card";
import { Dialog, Export, LongList, Segmented, useKeptSearch } from "../parts/Controls";
import { Icon } from "../parts/Icon";
import { Badge } from "../parts/Meter";
import { Notes, useLines } from "../parts/Notes";
import { Rank } from "../parts/Rank";
import { Await, Empty } from "../parts/States";
import { keep, link, linkBack, useChoice, useRoute } from "../route";
import { Calls, NO_CALLS } from "./Calls";

export function Group({ id }: { id: string }) {
  const query = { group_id: id };
  const [searchBox, search] = useKeptSearch(t.searchMembers);
  const [unit, setUnit] = useChoice("unit", t.units, "tokens");
  const [lines] = useLines();
  const loaded = useLoad("usage", query, LIVE);
  const asked = { ...query, search, sort: unit };
  const members = useLoad("members", asked, LIVE);
  const activity = useLoad("activity", { ...query, limit: String(lines) }, LIVE).data;
  const tools = (
    <>
      {searchBox}
      <Segmented label={t.measure} options={t.units} value={unit} onChange={setUnit} />
      <Export table="members" query={asked} />
    </>
  );
  return (
    <Await loaded={loaded}>
      {(usage) =>
        !usage.known ? (
          <NotFound id={id} />
        ) : (
          <>
            <Overview usage={usage} members={members.data} />
            <Advice groupId={id} />
            <Await loaded={members}>
              {(data) => (
                <Card title={t.members} tools={tools}>
                  <Members id={id} members={data.members} unit={unit} now={usage.now} />
                  {!data.members.length &&
                    (search ? (
                      <Empty title={t.noMatch} />
                    ) : (
                      <Empty title={t.noMembers} help={t.noMembersHelp} />
                    ))}
                </Card>
              )}
            </Await>
            <Breakdown query={{ ...query, range: "7d" }} period={t.where.week} />
            {activity && activity.notes.length > 0 && (
              <Card title={t.recentActivity} tools={<Export table="activity" query={query} />}>
                <Notes activity={activity} now={usage.now} inGroup />
              </Card>
            )}
          </>
        )
      }
    </Await>
  );
}

function NotFound({ id }: { id: string }) {
  return (
    <section class="card">
      <Empty title={t.noSuchGroup(id)} help={t.noSuchGroupHelp}>
        <a class="button" href={linkBack("today")}>
          {t.views.today}
        </a>
      </Empty>
    </section>
  );
}

function Overview({ usage, members }: { usage: Answers["usage"]; members?: Answers["members"] }) {
  const { query } = useRoute();
  const group = usage.groups[0] ?? usage.others[0];
  const [isEditing, setEditing] = useState(!!group && hasUnsavedEdits(group));
  if (!group) return null;
  return (
    <>
      <div class="toolbar">
        <a class="button quiet" href={linkBack("today")} aria-label={t.views.today}>
          <Icon name="back" />
        </a>
        <h1>
          <bdi>{groupTitle(group)}</bdi> <Badge state={group.state} /> <small>{groupDetail(group)}</small>
        </h1>
        <div class="tools">
          <a class="button" href={link("history", { group: group.group_id, unit: query.unit ?? "tokens" })}>
            {t.views.history}
          </a>
          {usage.groups.length > 0 && (
            <button type="button" onClick={() => setEditing(true)}>
              {t.groupSettings}
            </button>
          )}
        </div>
      </div>
      {group.state === "stopped" && <p class="banner bad">{whyStopped(group, usage.pools)}</p>}
      {usage.groups.length > 0 && !group.budgets.some(({ rule }) => rule === "daily_token_limit") && (
        <p class="help">{t.noDailyLimit}</p>
      )}
      {group.history_tokens > 0 && (
        <p class="banner warn">
          {t.longHistoryHelp(whole(group.history_tokens))} <a href={link("settings")}>{t.views.settings}</a>
        </p>
      )}
      <div class="card stats">
        <Stat label={t.tokensToday} value={compact(group.used_tokens)} exact={group.used_tokens}>
          {t.cachedOfInput(cachedShare(usage.total))}
        </Stat>
        <CostStat label={t.costToday} spend={group} />
        <Stat label={t.members} value={members ? whole(members.people) : "…"}>
          {members?.stopped ? t.overCapCount(members.stopped) : null}
        </Stat>
        <Stat label={t.resetsIn} value={duration(usage.window_end - usage.now)}>
          {dayAndClock(usage.window_end)}
        </Stat>
      </div>
      {group.budgets.length > 0 && (
        <Card
          title={t.budgets}
          tools={<Export table="budgets" query={{ group_id: group.group_id, show: "own" }} />}
        >
          <Budgets
            budgets={group.budgets}
            target={{ group_id: group.group_id }}
            title={groupTitle(group)}
            now={usage.now}
          />
        </Card>
      )}
      {isEditing && <GroupDialog group={group} onClose={() => setEditing(false)} />}
    </>
  );
}

// Calls with no member have a row too, and an empty value leaves the address.
const keyOf = (member: Member) => member.user_id || "@none";

function Members({ id, members, unit, now }: { id: string; members: Member[]; unit: Unit; now: number }) {
  const { query } = useRoute();
  const open = members.find((member) => keyOf(member) === query.member);
  return (
    <>
      <LongList class="ranking" items={members}>
        {(member) => (
          <li key={member.user_id} class={member.state === "stopped" ? "over" : undefined}>
            <button type="button" onClick={() => keep({ member: keyOf(member) })}>
              <Rank spend={member} top={members[0]} unit={unit}>
                <bdi>{userTitle(member)}</bdi>
                {member.nickname && <small>{member.user_id}</small>}
                {member.state === "stopped" && <span class="badge stopped">{t.overCap}</span>}
                {member.state === "fallback" && <Badge state="fallback" />}
              </Rank>
            </button>
          </li>
        )}
      </LongList>
      {open && (
        <Dialog
          wide
          title={userTitle(open)}
          detail={open.nickname && open.user_id}
          onClose={() => keep({ member: "", ...NO_CALLS })}
        >
          {open.budgets.length > 0 && (
            <Budgets
              budgets={open.budgets}
              target={{ group_id: id, user_id: open.user_id }}
              title={userTitle(open)}
              now={now}
            />
          )}
          <Calls groupId={id} userId={open.user_id} />
        </Dialog>
      )}
    </>
  );
}
