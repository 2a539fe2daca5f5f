import { useEffect } from "preact/hooks";
import type { Answers, Field, Values } from "../api";
import { type Draft, useDraft } from "../form/draft";
import { Form, SaveBar } from "../form/Form";
import { Rows } from "../form/Rows";
import { Setting } from "../form/Setting";
import { t } from "../i18n";
import { SLOW, useLoad } from "../load";
import { Card } from "../parts/Card";
import { Await } from "../parts/States";
import { go, link } from "../route";

type Page = keyof typeof t.pages;

// Whatever is not named here goes on the last page, so every setting has a place.
const PLACES: Record<Page, string[]> = {
  limits: [
    "enabled",
    "daily_token_limit",
    "user_daily_token_limit",
    "private_daily_token_limit",
    "unattributed_daily_token_limit",
    "context_cap",
    "limited_groups",
    "refresh_time",
    "timezone",
    "exempt_users",
    "exempt_roles",
    "over_limit_policy",
    "observe",
  ],
  groups: ["groups"],
  budgets: ["currency", "usd_rate", "budgets", "tiers", "prices"],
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
  const draft = useDraft("settings", {}, flat(settings));
  const marked = Object.keys(draft.mistakes).map(pageOf);
  useEffect(() => {
    if (marked[0] && !marked.includes(page)) go("settings", { page: marked[0] });
  }, [draft.refusals]);

  const place = (field: Field) => PLACES[page].indexOf(field.key);
  const fields = settings.fields
    .filter((field) => pageOf(field.key) === page)
    .sort((a, b) => place(a) - place(b));
  const loose = fields.filter((field) => !field.fields.length);
  return (
    <Form class="settings" draft={draft} page={page}>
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
        {loose.length > 0 && (
          <Card title={t.pages[page]}>
            {loose.map((field) => (
              <Bound key={field.key} field={field} path={field.key} draft={draft} />
            ))}
          </Card>
        )}
        {fields
          .filter((field) => field.fields.length)
          .map((field) => (
            <Block key={field.key} field={field} draft={draft} />
          ))}
        <SaveBar draft={draft} />
      </div>
    </Form>
  );
}

function Block({ field, draft }: { field: Field; draft: Draft }) {
  if (field.kind === "rows") {
    return (
      <Rows
        field={field}
        rows={draft.values[field.key] as Values[]}
        onChange={(rows) => draft.set(field.key, rows)}
      />
    );
  }
  return (
    <Card title={field.title}>
      {field.help && <p class="help lead">{field.help}</p>}
      {field.local && <p class="help lead">{t.localOnly}</p>}
      <fieldset disabled={field.local}>
        {field.fields.map((inner) => (
          <Bound key={inner.key} field={inner} path={`${field.key}.${inner.key}`} draft={draft} />
        ))}
      </fieldset>
    </Card>
  );
}

function Bound({ field, path, draft }: { field: Field; path: string; draft: Draft }) {
  return (
    <Setting
      field={field}
      path={path}
      value={draft.values[path] ?? null}
      onChange={(value) => draft.set(path, value)}
    />
  );
}

/** With a section's values under dotted keys, so that two tabs can change different parts of one. */
function flat({ fields, values }: Answers["settings"]): Values {
  return Object.fromEntries(
    fields.flatMap(({ key, kind }) =>
      kind === "section"
        ? Object.entries(values[key] as Values).map(([name, value]) => [`${key}.${name}`, value])
        : [[key, values[key] ?? null]],
    ),
  );
}
