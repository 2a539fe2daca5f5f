import { useEffect } from "preact/hooks";
import type { Answers, Field, Values } from "../api";
import { idleSettings } from "../form/common";
import { type Draft, useDraft } from "../form/draft";
import { Fields } from "../form/Fields";
import { Form, SaveBar } from "../form/Form";
import { Rows } from "../form/Rows";
import { Setting } from "../form/Setting";
import { listOf, sentence } from "../form/sentences";
import { t } from "../i18n";
import { SLOW, useLoad } from "../load";
import { Card } from "../parts/Card";
import { Await } from "../parts/States";
import { go, link } from "../route";

type Page = keyof typeof t.pages;

const COMMON = ["monthly_budget", "context_cap", "daily_token_limit", "user_daily_token_limit"];

// Whatever is not named here goes on the last page, so every setting has a place.
const PLACES: Record<Page, string[]> = {
  limits: [
    ...COMMON,
    "over_limit_policy",
    "private_daily_token_limit",
    "unattributed_daily_token_limit",
    "limited_groups",
    "exempt_users",
    "exempt_roles",
    "refresh_time",
    "timezone",
    "enabled",
    "observe",
  ],
  groups: ["groups"],
  budgets: ["budgets", "tiers", "prices", "currency", "usd_rate"],
  rates: ["commands", "event_limit", "send_limit", "loop_breaker", "http_limit"],
  chat: [
    "language",
    "admins",
    "quota_command",
    "send_block_message",
    "block_message",
    "send_cooldown_message",
    "cooldown_message",
    "alerts",
  ],
  general: [],
};
const PAGES = Object.keys(PLACES) as Page[];

const pageOf = (path: string) =>
  PAGES.find((page) => PLACES[page].includes(path.split(/[.[]/)[0] ?? "")) ?? "general";

export function Settings({ page }: { page?: string }) {
  const loaded = useLoad("settings", {}, SLOW);
  const current = PAGES.find((name) => name === page) ?? "limits";
  return <Await loaded={loaded}>{(settings) => <Editor settings={settings} page={current} />}</Await>;
}

function Editor({ settings, page }: { settings: Answers["settings"]; page: Page }) {
  const draft = useSettingsDraft(settings, link("settings"));
  const marked = Object.keys(draft.mistakes).map(pageOf);
  useEffect(() => {
    if (marked[0] && !marked.includes(page)) go("settings", { page: marked[0] });
  }, [draft.refusals]);

  const place = (field: Field) =>
    page === "general" ? Number(!!field.fields.length) : PLACES[page].indexOf(field.key);
  const fields = settings.fields
    .filter((field) => pageOf(field.key) === page)
    .sort((a, b) => place(a) - place(b));
  // Sections and lists have a card each. The common choices share one, and so do the page's other settings.
  const byCard = new Map<string, [Field, ...Field[]]>();
  for (const field of fields) {
    const card = field.fields.length ? field.key : String(COMMON.includes(field.key));
    byCard.set(card, [...(byCard.get(card) ?? []), field] as [Field, ...Field[]]);
  }
  const cards = [...byCard.values()];
  return (
    <Form class="settings" draft={draft} page={page} idle={idleSettings(draft.values, settings)}>
      <nav aria-label={t.views.settings}>
        {PAGES.map((name) => (
          <a
            key={name}
            href={link("settings", { page: name })}
            aria-current={name === page ? "page" : undefined}
          >
            {t.pages[name]}
            {marked.includes(name) && <i class="dot stopped" />}
          </a>
        ))}
      </nav>
      <div class="stack">
        {Object.keys(settings.typed).length > 0 && <p class="banner warn">{t.notInForce}</p>}
        {cards.map(([first, ...rest]) => {
          if (first.fields.length) return <Block key={first.key} field={first} draft={draft} />;
          const isCommon = COMMON.includes(first.key);
          const title = isCommon ? t.commonChoices : (t.looseTitles[page] ?? t.pages[page]);
          return (
            <Card
              key={first.key}
              title={title}
              tools={isCommon && <a href={link("welcome")}>{t.helpMeChoose}</a>}
            >
              {[first, ...rest].map((field) => (
                <Bound key={field.key} field={field} draft={draft} />
              ))}
            </Card>
          );
        })}
        <SaveBar draft={draft} />
      </div>
    </Form>
  );
}

function Block({ field, draft }: { field: Field; draft: Draft }) {
  if (field.kind === "rows") {
    const rows = listOf(draft.values[field.key]) as Values[];
    return <Rows field={field} rows={rows} onChange={(rows, path) => draft.set(field.key, rows, path)} />;
  }
  const path = `${field.key}.`;
  const values = Object.fromEntries(field.fields.map(({ key }) => [key, draft.values[path + key] ?? null]));
  const words = values.enabled && sentence(field.key, values);
  return (
    <Card title={field.title}>
      <p class="help lead">{[words, field.help, field.local && t.localOnly].filter(Boolean).join(" ")}</p>
      <fieldset disabled={field.local}>
        <Fields
          of={field}
          path={path}
          values={values}
          onChange={(key, value) => draft.set(path + key, value)}
        />
      </fieldset>
    </Card>
  );
}

export function Bound({ field, draft }: { field: Field; draft: Draft }) {
  const { key } = field;
  const placeholder = COMMON.includes(key) && field.default === null ? t.noLimit : undefined;
  return (
    <Setting
      field={field}
      path={key}
      value={draft.values[key] ?? null}
      placeholder={placeholder}
      onChange={(value) => draft.set(key, value)}
    />
  );
}

/** With a section's values under dotted keys, so that two tabs can change different parts of one. */
export function useSettingsDraft({ fields, values, typed, mistakes }: Answers["settings"], home?: string) {
  const flat = fields.flatMap(({ key, kind }) =>
    kind === "section"
      ? Object.entries(values[key] as Values).map(([name, value]) => [`${key}.${name}`, value])
      : [[key, values[key] ?? null]],
  );
  return useDraft({ route: "settings", stored: { ...Object.fromEntries(flat), ...typed }, mistakes, home });
}
