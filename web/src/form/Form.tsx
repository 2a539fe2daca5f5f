import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useMemo, useRef } from "preact/hooks";
import type { Answers } from "../api";
import { t } from "../i18n";
import { useLoad } from "../load";
import type { Draft } from "./draft";

interface Shared {
  draft: Draft;
  choices?: Answers["choices"];
}

const FormContext = createContext<Shared | null>(null);

export const useForm = () => useContext(FormContext) as Shared;

interface Props {
  class: string;
  draft: Draft;
  page?: string;
  onSaved?: () => void;
  children: ComponentChildren;
}

export function Form({ draft, page, onSaved, children, ...rest }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const choices = useLoad("choices").data;
  useEffect(() => {
    form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus();
  }, [draft.refusals, page]);
  const suggestions = useMemo(
    () =>
      (["provider", "group", "command", "plugin"] as const).map((source) => (
        <datalist key={source} id={`known-${source}`}>
          {choices?.[source].map(({ id, label }) => (
            <option key={id} value={id} label={label} />
          ))}
        </datalist>
      )),
    [choices],
  );

  async function submit(event: Event) {
    event.preventDefault();
    if (!draft.isDirty || (await draft.save())) onSaved?.();
  }

  return (
    <form ref={form} class={rest.class} noValidate onSubmit={submit}>
      <FormContext.Provider value={{ draft, choices }}>{children}</FormContext.Provider>
      {suggestions}
    </form>
  );
}

export function SaveBar({ draft, isAlwaysShown }: { draft: Draft; isAlwaysShown?: boolean }) {
  const { phase, isDirty } = draft;
  const isSaving = phase === "saving";
  const news = isSaving ? t.saving : draft.error || (isDirty ? t.unsaved : phase === "saved" ? t.saved : "");
  return (
    <div class={`save-bar ${phase}`} hidden={!news && !isAlwaysShown}>
      <p role={draft.error ? "alert" : "status"}>{news}</p>
      {draft.stale.length > 0 && (
        <button type="button" onClick={draft.takeNewer}>
          {t.loadNewer}
        </button>
      )}
      {isDirty && (
        <button type="button" class="quiet" disabled={isSaving} onClick={draft.discard}>
          {t.discard}
        </button>
      )}
      {(isDirty || isAlwaysShown) && (
        <button type="submit" class="primary" disabled={isSaving}>
          {t.save}
        </button>
      )}
    </div>
  );
}
