import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useMemo, useRef } from "preact/hooks";
import type { Answers } from "../api";
import { t } from "../i18n";
import { useLoad } from "../load";
import type { Draft } from "./draft";

interface Shared {
  draft: Draft;
  choices?: Answers["choices"];
  idle?: Props["idle"];
}

const FormContext = createContext<Shared | null>(null);

export const useForm = () => useContext(FormContext) as Shared;

interface Props {
  class: string;
  draft: Draft;
  page?: string;
  /** By path, why a setting does nothing. */
  idle?: Record<string, string | false>;
  onSaved?: () => void;
  children: ComponentChildren;
}

export function Form({ draft, page, idle, onSaved, children, ...rest }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const choices = useLoad("choices").data;
  useEffect(() => {
    form.current?.querySelector<HTMLElement>("[aria-invalid=true], .mistake[tabindex]")?.focus();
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
      <FormContext.Provider value={{ draft, choices, idle }}>{children}</FormContext.Provider>
      {suggestions}
      <datalist id="known-limit">
        <option value={t.noLimit} />
      </datalist>
    </form>
  );
}

interface BarProps {
  draft: Draft;
  isAlwaysShown?: boolean;
  /** Given when the operator has asked to leave the form: the bar then asks what becomes of the edits. */
  onLeave?: () => void;
}

export function SaveBar({ draft, isAlwaysShown, onLeave }: BarProps) {
  const { phase, isDirty } = draft;
  const isSaving = phase === "saving";
  const warning = draft.error || (isDirty && onLeave && t.saveOrDiscard);
  const news = isSaving ? t.saving : warning || (isDirty ? t.unsaved : phase === "saved" ? t.saved : "");
  return (
    <div class={`save-bar ${warning ? "refused" : phase}`} hidden={!news && !isAlwaysShown}>
      <p role={warning ? "alert" : "status"}>{news}</p>
      {draft.stale.length > 0 && (
        <button type="button" onClick={draft.takeNewer}>
          {t.loadNewer}
        </button>
      )}
      {isDirty && (
        <button type="button" class="quiet" disabled={isSaving} onClick={() => draft.discard().then(onLeave)}>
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
