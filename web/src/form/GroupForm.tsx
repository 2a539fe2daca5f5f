import type { Answers, Field, Label, Value, Values } from "../api";
import { groupTitle, whole } from "../format";
import { t } from "../i18n";
import { useLoad } from "../load";
import { Dialog } from "../parts/Controls";
import { Await } from "../parts/States";
import { useDraft } from "./draft";
import { Form, SaveBar, useForm } from "./Form";
import { asTyped, Setting } from "./Setting";

const SMALL_CAP = 15_000;
const LARGE_CAP = 200_000;

export function GroupDialog({ group, onClose }: { group: Label; onClose: () => void }) {
  const loaded = useLoad("group", { group_id: group.group_id });
  return (
    <Dialog title={groupTitle(group)} detail={t.groupSettings} onClose={onClose}>
      <Await loaded={loaded}>
        {(stored) => <Editor id={group.group_id} stored={stored} onSaved={onClose} />}
      </Await>
    </Dialog>
  );
}

function Editor({ id, stored, onSaved }: { id: string; stored: Answers["group"]; onSaved: () => void }) {
  const draft = useDraft("group", { group_id: id }, stored.values);
  const fields = stored.fields.filter(({ key }) => key !== "group_id");
  return (
    <Form class="group-form" draft={draft} onSaved={onSaved}>
      <GroupFields fields={fields} path="" row={draft.values} onChange={draft.set} />
      <SaveBar draft={draft} isAlwaysShown />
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
  const inherited =
    preview && (preview.global_limit < 0 ? t.noLimit : asTyped(preview.global_limit, "amount"));
  return fields.map((field) => {
    const { key } = field;
    const isLimit = key === "daily_token_limit";
    return (
      <Setting
        key={key}
        field={field}
        path={path + key}
        value={row[key] ?? null}
        placeholder={isLimit && inherited ? t.globalLimit(inherited) : undefined}
        onChange={(value) => onChange(key, value)}
      >
        {isLimit && limit && (
          <button type="button" class="link" onClick={() => onChange(key, null)}>
            {t.useGlobal}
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
