import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import { messageOf } from "../host";
import { t } from "../i18n";
import { type Loaded, reloadAll } from "../load";

// When the bot goes away every answer on the page goes stale, and one banner is enough.
const IsWarned = createContext(false);

/** Shows an answer, or that it is on its way, or why it is not. The last good answer outlives a fault. */
export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (data: T) => ComponentChildren;
}) {
  const { data, error, pending } = loaded;
  const isWarned = useContext(IsWarned);
  if (data) {
    return (
      <div class="stack" aria-busy={pending}>
        {error && !isWarned ? (
          <p class="banner bad outage" role="alert">
            {t.notCurrent(messageOf(error))}
          </p>
        ) : null}
        <IsWarned.Provider value={isWarned || !!error}>{children(data)}</IsWarned.Provider>
      </div>
    );
  }
  if (!error) return <div class="skeleton" role="status" aria-label={t.loading} />;
  return (
    <div role="alert">
      <Empty title={t.notLoaded} help={messageOf(error)}>
        <button type="button" onClick={reloadAll}>
          {t.retry}
        </button>
      </Empty>
    </div>
  );
}

export function Empty(props: { title: string; help?: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{props.title}</strong>
      {props.help && <p>{props.help}</p>}
      {props.children}
    </div>
  );
}
