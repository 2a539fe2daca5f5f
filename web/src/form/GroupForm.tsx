import { useEffect, useState } from "preact/hooks";
import type { Answers, Field, Label, Value, Values } from "../api";
import { groupTitle, whole } from "../format";
import { t } from "../i18n";
import { useLoad } from "../load";
import { Dialog } from "../parts/Controls";
import { Await } from "../parts/States";
import { link } from "../route";
import { unsaved, useDraft } from "./draft";
import { Form, SaveBar, useForm } from "./Form";
import { Setting } from "./Setting";
import { asTyped } from "./sentences";

const SMALL_CAP = 15_000;
const LARGE_CAP = 200_000;

const homeOf = (group: Label) => link("group", { id: group.group_id });

export const hasUnsavedEdits = (group: Label) => unsaved().includes(homeOf(group));

export function GroupDialog({ group, onClose }: { group: Label; onClose: () => void }) {
  const loaded = useLoad("group", { group_id: group.group_id });
  const [isLeaving, setLeaving] = useState(false);

  function leave(event?: Event) {
    // A dialog that the browser has closed can ask nothing. Its edits are kept for the next time.
    if (!hasUnsavedEdits(group) || event?.type === "close") return onClose();
    event?.preventDefault();
    setLeaving(true);
  }

  useEffect(() => {
    const onKey = (event: KeyboardEvent) => event.key === "Escape" && !event.isComposing && leave(event);
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });

  return (
    <Dialog title={groupTitle(group)} detail={t.groupSettings} onClose={leave}>
      <Await loaded={loaded}>
        {(stored) => (
          <Editor
            id={group.group_id}
            home={homeOf(group)}
            stored={stored}
            isLeaving={isLeaving}
            onClose={onClose}
          />
        )}
      </Await>
    </Dialog>
  );
}

interface EditorProps {
  id: string;
  home: string;
  stored: Answers["group"];
  isLeaving: boolean;
  onClose: () => void;
}

function Editor({ id, home, stored, isLeaving, onClose }: EditorProps) {
  const draft = useDraft({ route: "group", target: { group_id: id }, stored: stored.values, home });
  const fields = stored.fields.filter(({ key }) => key !== "group_id");
  return (
    <Form class="group-form" draft={draft} onSaved={onClose}>
      <GroupFields fields={fields} path="" row={draft.values} onChange={draft.set} />
      <SaveBar draft={draft} isAlwaysShown onLeave={isLeaving ? onClose : undefined} />
    </Form>
  );
}

interface Props {
  fields: Field[];
  path: string;
  row: Values;
  onChange: (key: string, value: Value) => void;
}

/** A group's own settings, with the limit that it would inherit and the context cap that it would get. */
export function GroupFields({ fields, path, row, onChange }: Props) {
  const limit = String(row.daily_token_limit ?? "");
  const preview = useLoad("group", {
    group_id: String(row.group_id).trim() || "0",
    daily_token_limit: limit,
  }).data;
  const isListed = preview?.is_listed ?? true;
  const inherited = isListed ? preview && t.globalLimit(asTyped(preview.global_limit, "amount")) : t.noLimit;
  const idle: Record<string, string | false> = {
    daily_token_limit: !isListed && !limit && t.idle.notListed,
    only_at_bot_llm: preview?.has_wake_words === false && t.idle.noWakeWords,
    context_limit_05: !!row.context_cap && t.idle.ownCap,
  };
  return fields.map((field) => {
    const { key } = field;
    const isLimit = key === "daily_token_limit";
    return (
      <Setting
        key={key}
        field={field}
        path={path + key}
        value={row[key] ?? null}
        placeholder={isLimit ? inherited : undefined}
        idle={idle[key]}
        onChange={(value) => onChange(key, value)}
      >
        {isLimit && limit && (
          <button type="button" class="link" onClick={() => onChange(key, null)}>
            {isListed ? t.useGlobal : t.removeLimit}
          </button>
        )}
        {key === "context_limit_05" && preview && <ContextCap cap={preview.context_cap} isOn={!!row[key]} />}
      </Setting>
    );
  });
}

function ContextCap({ cap, isOn }: { cap: number | null; isOn: boolean }) {
  const { phase } = useForm().draft;
  if (cap === null) return <p class="cap">{t.noContextCap}</p>;
  // News of a save matters more than the warning.
  const mayWarn = isOn && phase !== "saving" && phase !== "refused";
  const warning = mayWarn && (cap < SMALL_CAP ? t.capTooSmall : cap >= LARGE_CAP && t.capTooLarge);
  return (
    <p class={warning ? "cap warn" : "cap"} role="status">
      {t.contextCap(whole(cap))} {warning}
    </p>
  );
}
