import type { ComponentChildren } from "preact";
import type { Answers, CacheBreak, PromptPart } from "../api";
import { money, percent, pluginTitle, whole } from "../format";
import type { Query } from "../host";
import { t } from "../i18n";
import { SLOW, useLoad } from "../load";
import { Card } from "./Card";
import { share } from "./Meter";
import { Await, Empty } from "./States";

type Data = Answers["breakdown"];

const OWN_CAP = "botweir";

export const roughly = (sum: string, isGuess: boolean) => `${isGuess ? "≈" : ""}${money(sum)}`;

/** A share that is not nothing never shows as 0%. */
const shareOf = (part: number, all: number) => (part > 0 && part < all / 200 ? "<1%" : percent(part / all));

/** Where the money went. `period` names the range, where the page does not. */
export function Breakdown({ query, period }: { query: Query; period?: string }) {
  const loaded = useLoad("breakdown", query, SLOW);
  const tools = period && <span class="help">{period}</span>;
  return (
    <Await loaded={loaded}>
      {(data) => (
        <>
          {Object.values(data.prompt).some(Boolean) && (
            <div class="columns breakdown">
              <Card title={t.where.prompts} tools={tools}>
                <Parts data={data} />
              </Card>
              <Card title={t.where.breaks} tools={tools}>
                <Breaks breaks={data.cache_breaks} />
              </Card>
            </div>
          )}
          {data.total.calls > 0 && (
            <Card title={t.where.certainty} tools={tools}>
              <Certainty total={data.total} />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}

function Line(props: { width: string; figure: string; aside: string; children: ComponentChildren }) {
  return (
    <div>
      <span class="label">
        <i class="fill" style={{ width: props.width }} />
        {props.children}
      </span>
      <b>{props.figure}</b>
      <span class="cost">{props.aside}</span>
    </div>
  );
}

function Parts({ data: { prompt, added } }: { data: Data }) {
  const all = Object.values(prompt).reduce((sum, tokens) => sum + tokens, 0);
  const line = (title: string, tokens: number) => (
    <Line width={share(tokens, all)} figure={shareOf(tokens, all)} aside={whole(tokens)}>
      <bdi>{title}</bdi>
    </Line>
  );
  return (
    <>
      <ul class="ranking">
        {(Object.keys(t.where.parts) as PromptPart[]).flatMap((part) => [
          <li key={part}>{line(t.where.parts[part], prompt[part])}</li>,
          ...added
            .filter((row) => row.part === part)
            .map(({ plugin, tokens }) => (
              <li key={`${part} ${plugin}`} class="within">
                {line(t.where.addedBy(pluginTitle(plugin)), tokens)}
              </li>
            )),
        ])}
      </ul>
      <p class="help">{t.where.promptsHelp}</p>
    </>
  );
}

function Breaks({ breaks }: { breaks: CacheBreak[] }) {
  if (!breaks.length) return <Empty title={t.where.noBreaks} help={t.where.noBreaksHelp} />;
  const most = Math.max(...breaks.map(({ tokens }) => tokens));
  return (
    <>
      <ul class="ranking">
        {breaks.map(({ cause, plugin, calls, tokens, cost, guessed }) => (
          <li key={`${cause} ${plugin}`}>
            <Line width={share(tokens, most)} figure={whole(tokens)} aside={roughly(cost, guessed)}>
              <bdi>{plugin === OWN_CAP ? t.where.ownCap : t.where.causes[cause]}</bdi>
              <small>
                {[plugin !== OWN_CAP && pluginTitle(plugin ?? ""), t.callCount(whole(calls))]
                  .filter(Boolean)
                  .join(" · ")}
              </small>
            </Line>
          </li>
        ))}
      </ul>
      <p class="help">{t.where.breaksHelp}</p>
    </>
  );
}

function Certainty({ total }: { total: Data["total"] }) {
  const shares = [
    [t.where.estimated, total.estimated_tokens, total.used_tokens],
    [t.where.guessed, Number(total.guessed_cost), Number(total.cost)],
    [t.where.inferred, total.inferred_calls, total.calls],
  ] as const;
  return (
    <ul class="certainty">
      {shares.map(([title, part, all]) => (
        <li key={title}>
          <b>{shareOf(part, all)}</b> <span class="help">{title}</span>
        </li>
      ))}
    </ul>
  );
}
