import { useEffect, useRef, useState } from "preact/hooks";
import type { Field, Value, Values } from "../api";
import { t } from "../i18n";
import { Card } from "../parts/Card";
import { LongList, useSearch } from "../parts/Controls";
import { Icon, IconButton } from "../parts/Icon";
import { EXAMPLES, NEW_ROWS } from "./common";
import { Fields } from "./Fields";
import { useForm } from "./Form";
import { GroupFields } from "./GroupForm";
import { summary } from "./sentences";

const SEARCHED_FROM = 10;

/** A table of rows, each folded to one line until it is opened. */
export function Rows({
  field,
  rows,
  onChange,
}: {
  field: Field;
  rows: Values[];
  onChange: (rows: Values[], path?: string) => void;
}) {
  const { draft } = useForm();
  const [searchBox, matches] = useSearch(t.search);
  const [open, setOpen] = useState(-1);
  // Rows that were added or refused are listed first, or a long list would hide them.
  const [raised, setRaised] = useState<number[]>([]);
  const editor = useRef<HTMLFieldSetElement>(null);
  const refused = Object.keys(draft.mistakes)
    .filter((path) => path.startsWith(`${field.key}[`))
    .map((path) => Number.parseInt(path.slice(field.key.length + 1), 10));

  useEffect(() => {
    if (refused[0] === undefined) return;
    setOpen(refused[0]);
    setRaised((before) => [...refused, ...before]);
  }, [draft.refusals]);
  useEffect(() => {
    const find = (selector: string) => editor.current?.querySelector<HTMLElement>(selector);
    (find("[aria-invalid=true]") ?? find("input, select"))?.focus();
  }, [raised]);

  function add(start = NEW_ROWS[field.key]) {
    const blank = field.fields.map((inner) => [
      inner.key,
      inner.required ? (inner.choices[0] ?? "") : inner.default,
    ]);
    onChange([...rows, { ...Object.fromEntries(blank), ...start }], `${field.key}[${rows.length}]`);
    setOpen(rows.length);
    setRaised([rows.length, ...raised]);
  }

  function remove(index: number) {
    onChange(rows.filter((_, i) => i !== index));
    setOpen(-1);
    setRaised([]);
  }

  const isLong = rows.length >= SEARCHED_FROM;
  const found = [...rows.keys()].filter(
    (i) => !isLong || i === open || matches(Object.values(rows[i] ?? {}).join("\n")),
  );
  const shown = [...new Set(isLong ? [...raised, ...found] : found)];
  const mistake = draft.mistakes[field.key];
  const examples = EXAMPLES[field.key];
  const tools = (
    <>
      {isLong && searchBox}
      {!field.local && (
        <button type="button" onClick={() => add()}>
          <Icon name="add" />
          {t.add}
        </button>
      )}
    </>
  );

  return (
    <Card title={field.title} tools={tools}>
      <p class="help lead">
        {[field.help, field.local && t.localOnly, !rows.length && t.noRows].filter(Boolean).join(" ")}
      </p>
      {mistake && (
        <p class="mistake lead" tabIndex={-1}>
          {mistake}
        </p>
      )}
      {examples && (
        <div class="examples lead">
          {examples.map(([name, row]) => (
            <button key={name} type="button" onClick={() => add(row)}>
              <Icon name="add" />
              {t.examples[name]}
            </button>
          ))}
        </div>
      )}
      <LongList class="rows" items={shown}>
        {(index) => {
          const row = rows[index];
          if (!row) return null;
          const path = `${field.key}[${index}]`;
          const set = (key: string, value: Value) =>
            onChange(
              rows.map((old) => (old === row ? { ...row, [key]: value } : old)),
              `${path}.${key}`,
            );
          const [title = t.newRow, ...facts] = summary(field, row);
          // Those of the row as a whole, and of keys that it should not have.
          const own = Object.entries(draft.mistakes).filter(
            ([at]) => at.startsWith(path) && !field.fields.some(({ key }) => at.startsWith(`${path}.${key}`)),
          );
          return (
            <li key={index} class={refused.includes(index) ? "refused" : undefined}>
              <div class="line">
                <button
                  type="button"
                  class="fold"
                  aria-expanded={index === open}
                  onClick={() => setOpen(index === open ? -1 : index)}
                >
                  <Icon name="open" />
                  <span>
                    <b>{title}</b> <small>{facts.join(" · ")}</small>
                  </span>
                </button>
                {!field.local && (
                  <IconButton name="close" label={`${t.remove} ${title}`} onClick={() => remove(index)} />
                )}
              </div>
              {index === open && (
                <fieldset ref={editor} disabled={field.local}>
                  {own.map(([at, reason]) => (
                    <p key={at} class="mistake own" role="alert">
                      {at === path ? reason : t.fact(at.slice(path.length + 1), reason)}
                    </p>
                  ))}
                  {field.key === "groups" ? (
                    <GroupFields fields={field.fields} path={`${path}.`} row={row} onChange={set} />
                  ) : (
                    <Fields of={field} path={`${path}.`} values={row} onChange={set} />
                  )}
                </fieldset>
              )}
            </li>
          );
        }}
      </LongList>
    </Card>
  );
}
