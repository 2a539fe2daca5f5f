import { useState } from "preact/hooks";
import type { Answers, Member } from "../api";
import { GroupDialog } from "../form/GroupForm";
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
import { Budgets } from "../parts/Budgets";
import { Card, CostStat, Stat } from "../parts/Card";
import { Dialog, Export, LongList, useSearch } from "../parts/Controls";
import { Icon } from "../parts/Icon";
import { Badge, share } from "../parts/Meter";
import { Notes } from "../parts/Notes";
import { Rank } from "../parts/Rank";
import { Await, Empty } from "../parts/States";
import { link } from "../route";
import { Calls } from "./Calls";

export function Group({ id }: { id: string }) {
  const query = { group_id: id };
  const loaded = useLoad("usage", query, LIVE);
  const members = useLoad("members", query, LIVE);
  const notes = useLoad("activity", { ...query, limit: "50" }, LIVE).data?.notes;
  return (
    <Await loaded={loaded}>
      {(usage) => (
        <>
          <Overview usage={usage} people={members.data?.members} />
          <Await loaded={members}>
            {(data) => <Members id={id} members={data.members} now={usage.now} />}
          </Await>
          {notes && notes.length > 0 && (
            <Card title={t.recentActivity} tools={<Export table="activity" query={query} />}>
              <Notes notes={notes} now={usage.now} inGroup />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}

function Overview({ usage, people }: { usage: Answers["usage"]; people?: Member[] }) {
  const [isEditing, setEditing] = useState(false);
  const group = usage.groups[0] ?? usage.others[0];
  if (!group) return null;
  const capped = people?.filter((member) => member.state === "stopped").length;
  return (
    <>
      <div class="toolbar">
        <a class="button quiet" href={link("today")} aria-label={t.views.today}>
          <Icon name="back" />
        </a>
        <h1>
          <bdi>{groupTitle(group)}</bdi> <Badge state={group.state} /> <small>{groupDetail(group)}</small>
        </h1>
        <div class="tools">
          <a class="button" href={link("history", { group: group.group_id })}>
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
        <Stat
          label={t.members}
          value={people ? whole(people.filter((member) => member.user_id).length) : "…"}
        >
          {capped ? t.overCapCount(capped) : null}
        </Stat>
        <Stat label={t.resetsIn} value={duration(usage.window_end - usage.now)}>
          {dayAndClock(usage.window_end)}
        </Stat>
      </div>
      {group.budgets.length > 0 && (
        <Card title={t.budgets} tools={<Export table="budgets" query={{ group_id: group.group_id }} />}>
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

function Members({ id, members, now }: { id: string; members: Member[]; now: number }) {
  const [searchBox, matches] = useSearch(t.searchMembers);
  const [openId, setOpenId] = useState<string>();
  const open = members.find((member) => member.user_id === openId);
  const shown = members.filter((member) => matches(member.user_id, member.nickname));
  const tools = members.length > 0 && (
    <>
      {searchBox}
      <Export table="members" query={{ group_id: id }} />
    </>
  );
  return (
    <Card title={t.members} tools={tools}>
      <LongList class="ranking" items={shown}>
        {(member) => (
          <li key={member.user_id} class={member.state === "stopped" ? "over" : undefined}>
            <button type="button" onClick={() => setOpenId(member.user_id)}>
              <Rank spend={member} width={share(member.used_tokens, members[0]?.used_tokens ?? 0)}>
                <bdi>{userTitle(member)}</bdi>
                {member.nickname && <small>{member.user_id}</small>}
                {member.state === "stopped" && <span class="badge stopped">{t.overCap}</span>}
                {member.state === "fallback" && <Badge state="fallback" />}
              </Rank>
            </button>
          </li>
        )}
      </LongList>
      {!shown.length &&
        (members.length ? <Empty title={t.noMatch} /> : <Empty title={t.noMembers} help={t.noMembersHelp} />)}
      {open && (
        <Dialog
          wide
          title={userTitle(open)}
          detail={open.nickname && open.user_id}
          onClose={() => setOpenId(undefined)}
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
    </Card>
  );
}
