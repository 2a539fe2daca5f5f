import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { whole } from "../format";
import { download, messageOf, type Query } from "../host";
import { t } from "../i18n";
import { useSettled } from "../load";
import { keep, useCount, useRoute } from "../route";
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

const searchBox = (placeholder: string, typed: string, onType: (text: string) => void) => (
  <input
    type="search"
    aria-label={t.search}
    placeholder={placeholder}
    maxLength={200}
    value={typed}
    onInput={(event) => onType(event.currentTarget.value)}
  />
);

/** For rows that the page holds: a search box, and the test of whether a text matches it. */
export function useSearch(placeholder: string) {
  const [typed, setTyped] = useState("");
  const folded = (text: string) => text.normalize("NFKC").toLowerCase();
  const matches = (text: string) => folded(text).includes(folded(typed).trim());
  return [searchBox(placeholder, typed, setTyped), matches] as const;
}

/** For rows that the server finds: a search box kept in the address, and its text once typing has paused. */
export function useKeptSearch(placeholder: string) {
  const typed = useRoute().query.search ?? "";
  return [searchBox(placeholder, typed, (search) => keep({ search })), useSettled(typed).trim()] as const;
}

export const FIRST_ROWS = 30;
const MORE_ROWS = 100;

/** Without `total`, there are more rows, but nobody has counted them. */
export function More({
  shown,
  total,
  onMore,
}: {
  shown: number;
  total?: number;
  onMore: (count: number) => void;
}) {
  if (total !== undefined && shown >= total) return null;
  return (
    <button type="button" class="quiet more" onClick={() => onMore(shown + MORE_ROWS)}>
      {t.showMore(total ? whole(total - shown) : "")}
    </button>
  );
}

/** Draws the first rows of a list of any length, and more on request. */
export function LongList<T>(props: { class: string; items: T[]; children: (item: T) => ComponentChildren }) {
  const [count, setCount] = useCount("rows", FIRST_ROWS);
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
  // Being removed closes it too, but by then the page may show another view.
  const onClose = () => dialog.current?.isConnected && props.onClose();
  return (
    <dialog ref={dialog} class={props.wide ? "wide" : undefined} aria-labelledby={id} onClose={onClose}>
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
