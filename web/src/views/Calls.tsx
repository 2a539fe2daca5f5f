import type { Call } from "../api";
import { exactly, money, pluginTitle, whole } from "../format";
import { t } from "../i18n";
import { useLoad } from "../load";
import { Export, Segmented } from "../parts/Controls";
import { Await, Empty } from "../parts/States";
import { keep, useChoice, useCount, useRoute } from "../route";

type Order = "time" | "tokens" | "cost";

const PAGE = 100;

/** Drops from the address what one member's calls put there. */
export const NO_CALLS = { range: "", order: "", ascending: "", offset: "" };

export function Calls({ groupId, userId }: { groupId: string; userId: string }) {
  const [range] = useChoice("range", t.callRanges, "today");
  const titles = { time: t.time, tokens: t.units.tokens, cost: t.units.cost };
  const [order] = useChoice("order", titles, "time");
  const ascending = useRoute().query.ascending === "true";
  const [offset, setOffset] = useCount("offset", 0);
  const query = { group_id: groupId, user_id: userId, range, order, ascending: String(ascending) };
  const loaded = useLoad("calls", { ...query, limit: String(PAGE), offset: String(offset) });

  const sortable = (key: Order) => (
    <th class={key} aria-sort={key !== order ? "none" : ascending ? "ascending" : "descending"}>
      <button
        type="button"
        onClick={() => keep({ order: key, ascending: key === order && !ascending ? "true" : "", offset: "" })}
      >
        {titles[key]}
      </button>
    </th>
  );

  return (
    <>
      <div class="toolbar">
        <Segmented
          label={t.range}
          options={t.callRanges}
          value={range}
          onChange={(to) => keep({ range: to, offset: "" })}
        />
        <Export table="calls" query={query} />
      </div>
      <Await loaded={loaded}>
        {({ calls, more }) => (
          <>
            {calls.length ? (
              <table class="calls">
                <thead>
                  <tr>
                    {sortable("time")}
                    <th class="excerpt">{t.message}</th>
                    <th class="model">{t.model}</th>
                    {sortable("tokens")}
                    {sortable("cost")}
                  </tr>
                </thead>
                <tbody>{calls.map(row)}</tbody>
              </table>
            ) : (
              <Empty title={t.noCalls} />
            )}
            {(more || offset > 0) && (
              <div class="toolbar">
                <button type="button" disabled={!offset} onClick={() => setOffset(offset - PAGE)}>
                  {t.previous}
                </button>
                <button type="button" disabled={!more} onClick={() => setOffset(offset + PAGE)}>
                  {t.next}
                </button>
              </div>
            )}
          </>
        )}
      </Await>
    </>
  );
}

function row(call: Call) {
  return (
    <tr>
      <td class="time">{exactly(call.at)}</td>
      <td class="excerpt">
        <bdi>{call.excerpt}</bdi>
        {call.purpose !== "chat" && <span class="badge">{t.purposes[call.purpose] ?? call.purpose}</span>}
        {call.plugin && <span class="badge">{pluginTitle(call.plugin)}</span>}
        {call.inferred && (
          <span class="badge" title={t.inferredHelp}>
            {t.inferredCaller}
          </span>
        )}
      </td>
      <td class="model">
        {call.model}
        <small>
          {t.tokenParts(whole(call.input_tokens), whole(call.cached_tokens), whole(call.output_tokens))}
        </small>
      </td>
      <td class="tokens">
        {call.estimated && (
          <span class="badge fallback" title={t.estimateHelp}>
            {t.estimate}
          </span>
        )}{" "}
        {whole(call.used_tokens)}
      </td>
      <td class="cost" title={[call.price_name, call.seller].filter(Boolean).join(" · ")}>
        {call.price_source && (
          <span class={call.price_source === "guess" ? "badge fallback" : "badge"}>
            {t.priceSources[call.price_source] ?? call.price_source}
          </span>
        )}{" "}
        {call.cost === null ? "—" : money(call.cost, true)}
      </td>
    </tr>
  );
}
