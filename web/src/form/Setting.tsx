import type { ComponentChildren } from "preact";
import { useEffect, useId, useState } from "preact/hooks";
import type { Field, Value } from "../api";
import { t } from "../i18n";
import { IconButton } from "../parts/Icon";
import { isSame } from "./draft";
import { useForm } from "./Form";
import { asTyped, choiceTitle, listOf } from "./sentences";

interface Props {
  field: Field;
  /** As the server names it in a mistake. */
  path: string;
  value: Value;
  onChange: (value: Value) => void;
  placeholder?: string;
  /** Where the field's kind does not tell it. */
  unit?: string;
  /** Why it does nothing as things stand. */
  idle?: string | false;
  children?: ComponentChildren;
}

interface Wiring {
  id: string;
  disabled: boolean;
  "aria-invalid": boolean;
  "aria-describedby": string;
}

type InputProps = Props & { wiring: Wiring };

/** One setting: its label and help, the control that its kind calls for, and its mistake. */
export function Setting(props: Props) {
  const { field } = props;
  const id = useId();
  const form = useForm();
  const mistake = form.draft.mistakeAt(props.path);
  const idle = props.idle || form.idle?.[props.path];
  const units: Record<string, string> = {
    amount: t.inUnit.tokens,
    money: String(form.draft.values.currency),
  };
  const isUnlimited = field.kind === "amount" && asTyped(props.value, field.kind) === t.noLimit;
  const unit = !isUnlimited && (props.unit ?? units[field.kind]);
  const wiring = {
    id,
    disabled: field.local,
    "aria-invalid": !!mistake,
    "aria-describedby": `${id}-mistake ${id}-unit ${id}-help`,
  };
  return (
    <div class={`setting ${field.kind}`}>
      <div>
        <label for={id}>{field.title}</label>
        <p class="help" id={`${id}-help`}>
          {field.local ? t.localOnly : field.help}
          {idle && <span class={isSame(props.value, field.default) ? "idle" : "idle set"}>{idle}</span>}
        </p>
      </div>
      <div class="control">
        <Input {...props} wiring={wiring} />
        {unit && (
          <span class="unit" id={`${id}-unit`}>
            {unit}
          </span>
        )}
      </div>
      {mistake && (
        <p class="mistake" id={`${id}-mistake`}>
          {mistake}
        </p>
      )}
      {props.children}
    </div>
  );
}

function Input(props: InputProps) {
  const { field, value, onChange, wiring } = props;
  const { choices } = useForm();
  const providers = choices?.providers_complete ? choices.provider : [];
  const onInput = (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value);

  if (field.kind === "switch") {
    return (
      <input {...wiring} type="checkbox" class="switch" checked={!!value} onChange={() => onChange(!value)} />
    );
  }
  if (field.kind === "list") return field.choices.length ? <Ticks {...props} /> : <Chips {...props} />;
  if (field.kind === "message")
    return <textarea {...wiring} rows={3} value={String(value)} onInput={onInput} />;
  if (field.kind === "choice" || (field.source === "provider" && providers.length)) {
    const options = new Map(field.choices.map((choice) => [choice, choiceTitle(field, choice)]));
    if (field.source) options.set("", t.none);
    for (const { id, label } of field.source ? providers : [])
      options.set(id, label && label !== id ? `${id} · ${label}` : id);
    if (!options.has(String(value))) options.set(String(value), t.notFound(String(value)));
    return (
      <select {...wiring} value={String(value)} onChange={onInput}>
        {[...options].map(([key, title]) => (
          <option key={key} value={key}>
            {title}
          </option>
        ))}
      </select>
    );
  }
  return (
    <input
      {...wiring}
      autocomplete="off"
      spellcheck={false}
      list={
        field.source
          ? `known-${field.source}`
          : field.kind === "amount" && field.key !== "above"
            ? "known-limit"
            : undefined
      }
      placeholder={props.placeholder}
      value={asTyped(value, field.kind)}
      onInput={onInput}
    />
  );
}

function Ticks({ field, value, onChange, wiring }: InputProps) {
  const ticked = listOf(value);
  const toggle = (choice: string) =>
    onChange(field.choices.filter((other) => ticked.includes(other) !== (other === choice)));
  return (
    <fieldset {...wiring} class="ticks" tabIndex={-1} aria-label={field.title}>
      {field.choices.map((choice) => (
        <label key={choice}>
          <input type="checkbox" checked={ticked.includes(choice)} onChange={() => toggle(choice)} />
          {choiceTitle(field, choice)}
        </label>
      ))}
    </fieldset>
  );
}

/** A list of words. One that is still being typed is already the last item, so Save never loses it. */
function Chips({ field, value, onChange, wiring }: InputProps) {
  const items = listOf(value).map(String);
  const [typed, setTyped] = useState("");
  const isSaving = useForm().draft.phase === "saving";
  // What was saved is whole: the next word must not be added to its end.
  useEffect(() => {
    if (isSaving) setTyped("");
  }, [isSaving]);
  const isTyping = typed !== "" && items.at(-1) === typed;
  const done = isTyping ? items.slice(0, -1) : items;
  return (
    <div class="chips">
      {done.map((item, index) => (
        <span key={index}>
          {item || "“”"}
          <IconButton
            name="close"
            label={`${t.remove} ${item}`}
            onClick={() => onChange(items.filter((_, i) => i !== index))}
          />
        </span>
      ))}
      <input
        {...wiring}
        autocomplete="off"
        list={field.source ? `known-${field.source}` : undefined}
        placeholder={done.length ? "" : t.typeToAdd}
        value={isTyping ? typed : ""}
        onInput={({ currentTarget: { value: text } }) => {
          setTyped(text);
          onChange(text ? [...done, text] : done);
        }}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.isComposing || !isTyping) return;
          event.preventDefault();
          setTyped("");
        }}
      />
    </div>
  );
}
