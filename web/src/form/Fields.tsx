import { useState } from "preact/hooks";
import type { Field, Value, Values } from "../api";
import { t } from "../i18n";
import { COMMON_FIELDS } from "./common";
import { isSame } from "./draft";
import { useForm } from "./Form";
import { Setting } from "./Setting";

const PER_MILLION = ["input", "cached", "cache_write", "output"];

interface Props {
  /** The section, or the list that the row is in. */
  of: Field;
  path: string;
  values: Values;
  onChange: (key: string, value: Value) => void;
}

/** The fields of a row or a section: the common ones and those that are set, and the rest on request. */
export function Fields({ of, path, values, onChange }: Props) {
  const { draft } = useForm();
  const [isAll, setAll] = useState(!COMMON_FIELDS[of.key]);
  // A field stays once it has shown, or it would vanish as it was being cleared.
  const [seen] = useState(() => new Set(COMMON_FIELDS[of.key]));
  const isMistaken = ({ key }: Field) => !!draft.mistakeAt(path + key);
  for (const field of of.fields) {
    if (isMistaken(field) || !isSame(values[field.key] ?? null, field.default)) seen.add(field.key);
  }
  const isOff = values.enabled === false;
  const shown = of.fields.filter((field) =>
    isOff ? field.key === "enabled" || isMistaken(field) : isAll || seen.has(field.key),
  );

  function unit({ key }: Field) {
    const currency = String(draft.values.currency);
    if (of.key === "prices" && PER_MILLION.includes(key)) return t.perMillion(currency);
    if (of.key !== "budgets" || key !== "limit") return undefined;
    return values.unit === "cost" ? currency : t.inUnit[values.unit === "calls" ? "calls" : "tokens"];
  }

  return (
    <>
      {shown.map((field) => (
        <Setting
          key={field.key}
          field={field}
          path={path + field.key}
          value={values[field.key] ?? null}
          unit={unit(field)}
          onChange={(value) => onChange(field.key, value)}
        />
      ))}
      {!isOff && shown.length < of.fields.length && (
        <button type="button" class="quiet more" onClick={() => setAll(true)}>
          {t.moreOptions}
        </button>
      )}
    </>
  );
}
