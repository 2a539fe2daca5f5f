import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import type { Field, Value } from "../api";
import { t } from "../i18n";
import { IconButton } from "../parts/Icon";
import { useForm } from "./Form";

interface Props {
  field: Field;
  /** As the server names it in a mistake. */
  path: string;
  value: Value;
  onChange: (value: Value) => void;
  placeholder?: string;
  children?: ComponentChildren;
}

interface Wiring {
  id: string;
  disabled: boolean;
  "aria-invalid": boolean;
  "aria-describedby": string;
}

type InputProps = Props & { wiring: Wiring };

export const choiceTitle = (choice: string) => t.choices[choice] ?? choice;

/** 2000000 as "2M", when nothing is lost. */
export function asTyped(value: Value, kind: string) {
  const isNumber = kind === "amount" && typeof value === "number" && value > 0;
  const found =
    isNumber && Object.entries(t.multiples).find(([, size]) => value >= size && value % (size / 10) === 0);
  return found ? `${Number(value) / found[1]}${found[0]}` : String(value ?? "");
}

/** One setting: its label and help, the control that its kind calls for, and its mistake. */
export function Setting(props: Props) {
  const { field } = props;
  const id = useId();
  const mistake = useForm().draft.mistakeAt(props.path);
  const wiring = {
    id,
    disabled: field.local,
    "aria-invalid": !!mistake,
    "aria-describedby": `${id}-mistake ${id}-help`,
  };
  // Help that only spells out the raw choices is for people who edit the file.
  const isRedundant =
    field.choices.length > 0 && field.choices.every((choice) => field.help.includes(choice));
  return (
    <div class={`setting ${field.kind}`}>
      <div>
        <label for={id}>{field.title}</label>
        <p class="help" id={`${id}-help`}>
          {field.local ? t.localOnly : !isRedundant && field.help}
        </p>
      </div>
      <div class="control">
        <Input {...props} wiring={wiring} />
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
    const options = new Map(field.choices.map((choice) => [choice, choiceTitle(choice)]));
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
      list={field.source ? `known-${field.source}` : undefined}
      placeholder={props.placeholder}
      value={asTyped(value, field.kind)}
      onInput={onInput}
    />
  );
}

function Ticks({ field, value, onChange, wiring }: InputProps) {
  const ticked = value as string[];
  const toggle = (choice: string) =>
    onChange(field.choices.filter((other) => ticked.includes(other) !== (other === choice)));
  return (
    <fieldset {...wiring} class="ticks" aria-label={field.title}>
      {field.choices.map((choice) => (
        <label key={choice}>
          <input type="checkbox" checked={ticked.includes(choice)} onChange={() => toggle(choice)} />
          {choiceTitle(choice)}
        </label>
      ))}
    </fieldset>
  );
}

/** A list of words. One that is still being typed is already the last item, so Save never loses it. */
function Chips({ field, value, onChange, wiring }: InputProps) {
  const items = value as string[];
  const [typed, setTyped] = useState("");
  const isTyping = typed !== "" && items.at(-1) === typed;
  const done = isTyping ? items.slice(0, -1) : items;
  return (
    <div class="chips">
      {done.map((item, index) => (
        <span key={item}>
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
