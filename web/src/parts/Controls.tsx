import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { whole } from "../format";
import { download, messageOf, type Query } from "../host";
import { t } from "../i18n";
import { Icon, IconButton } from "./Icon";

interface Pick<K extends string> {
  label: string;
  options: Record<K, string>;
  value: NoInfer<K>;
  onChange: (value: NoInfer<K>) => void;
}

export function Segmented<K extends string>({ label, options, value, onChange }: Pick<K>) {
  return (
    <fieldset class="segmented" aria-label={label}>
      {(Object.keys(options) as K[]).map((key) => (
        <button key={key} type="button" aria-pressed={key === value} onClick={() => onChange(key)}>
          {options[key]}
        </button>
      ))}
    </fieldset>
  );
}

export function Select<K extends string>({ label, options, value, onChange }: Pick<K>) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as K)}>
      {(Object.keys(options) as K[]).map((key) => (
        <option key={key} value={key}>
          {options[key]}
        </option>
      ))}
    </select>
  );
}

/** A search box, the test of whether some texts match it, and what it asks for. */
export function useSearch(placeholder: string) {
  const [typed, setTyped] = useState("");
  const wanted = typed.normalize("NFKC").trim().toLowerCase();
  const box = (
    <input
      type="search"
      aria-label={t.search}
      placeholder={placeholder}
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
  const matches = (...texts: string[]) =>
    !wanted || texts.join("\n").normalize("NFKC").toLowerCase().includes(wanted);
  return [box, matches, wanted] as const;
}

export const FIRST_ROWS = 30;
const MORE_ROWS = 100;

export function More({
  shown,
  total,
  onMore,
}: {
  shown: number;
  total: number;
  onMore: (count: number) => void;
}) {
  if (shown >= total) return null;
  return (
    <button type="button" class="quiet more" onClick={() => onMore(shown + MORE_ROWS)}>
      {t.showMore(whole(total - shown))}
    </button>
  );
}

/** Draws the first rows of a list of any length, and more on request. */
export function LongList<T>(props: { class: string; items: T[]; children: (item: T) => ComponentChildren }) {
  const [count, setCount] = useState(FIRST_ROWS);
  return (
    <>
      <ul class={props.class}>{props.items.slice(0, count).map(props.children)}</ul>
      <More shown={count} total={props.items.length} onMore={setCount} />
    </>
  );
}

export function Export({ table, query }: { table: string; query?: Query }) {
  const [isOpen, setOpen] = useState(false);
  const [error, setError] = useState("");
  const button = useRef<HTMLButtonElement>(null);

  function close() {
    button.current?.focus();
    setOpen(false);
  }

  function save(format: string) {
    download({ ...query, table, format }).then(close, (failure) => setError(messageOf(failure)));
  }

  return (
    <fieldset
      class="menu"
      onFocusOut={(event) => event.currentTarget.contains(event.relatedTarget as Node) || setOpen(false)}
      onKeyDown={(event) => {
        if (!isOpen || event.key !== "Escape") return;
        event.preventDefault();
        close();
      }}
    >
      <button
        ref={button}
        type="button"
        class="quiet"
        aria-label={t.exportAs}
        title={t.exportAs}
        aria-expanded={isOpen}
        onClick={() => {
          button.current?.focus();
          setError("");
          setOpen(!isOpen);
        }}
      >
        <Icon name="download" />
      </button>
      {isOpen && (
        // Safari gives a clicked button no focus, so the list takes it and stays open.
        <div tabIndex={-1}>
          <button type="button" class="quiet" onClick={() => save("csv")}>
            {t.exportCsv}
          </button>
          <button type="button" class="quiet" onClick={() => save("json")}>
            JSON
          </button>
          {error && (
            <p class="mistake" role="alert">
              {error}
            </p>
          )}
        </div>
      )}
    </fieldset>
  );
}

export function Dialog(props: {
  title: string;
  detail?: string;
  wide?: boolean;
  onClose: () => void;
  children: ComponentChildren;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing, unlike removing, gives the focus back to what opened it.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} class={props.wide ? "wide" : undefined} aria-labelledby={id} onClose={props.onClose}>
      <header>
        <h2 id={id}>
          <bdi>{props.title}</bdi> <small>{props.detail}</small>
        </h2>
        <IconButton name="close" label={t.close} onClick={props.onClose} />
      </header>
      {props.children}
    </dialog>
  );
}
