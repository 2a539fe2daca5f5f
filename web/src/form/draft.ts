// Edits on their way to the server. Each remembers the value that it replaces, so that the server can
// merge it with what has changed meanwhile, or refuse it.

import { useRef, useState } from "preact/hooks";
import type { Value, Values, Verdict } from "../api";
import { messageOf, post, type Query } from "../host";
import { t } from "../i18n";
import { reloadAll } from "../load";

type Edits = Record<string, { from: Value; to: Value }>;
type Mistakes = Verdict["mistakes"];

interface Outcome {
  phase: "editing" | "saving" | "saved" | "refused";
  error: string;
  mistakes: Mistakes;
  stale: string[];
}

interface Source {
  route: "settings" | "group";
  target?: Query;
  stored: Values;
  /** Those that `stored` has already. */
  mistakes?: Mistakes;
  /** The address of the form, for edits that are to outlive it. */
  home?: string;
}

export type Draft = ReturnType<typeof useDraft>;

const CLEAN: Outcome = { phase: "editing", error: "", mistakes: {}, stale: [] };

const kept = new Map<string, Edits>();

/** The addresses of the forms that have unsaved edits. */
export const unsaved = () => [...kept].filter(([, edits]) => Object.keys(edits).length).map(([home]) => home);

addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());

export const isSame = (a: Value, b: Value) => JSON.stringify(a) === JSON.stringify(b);
const isUnder = (path: string, key: string) =>
  path === key || path.startsWith(`${key}[`) || path.startsWith(`${key}.`);

function without<T>(record: Record<string, T>, isDropped: (key: string, value: T) => boolean) {
  return Object.fromEntries(Object.entries(record).filter(([key, value]) => !isDropped(key, value)));
}

export function useDraft({ route, target, stored, mistakes: known = {}, home }: Source) {
  const [edits, setEdits] = useState<Edits>((home && kept.get(home)) || {});
  const [outcome, setOutcome] = useState(CLEAN);
  const [refusals, setRefusals] = useState(0);
  const latest = useRef(stored);
  latest.current = stored;

  /** The form may be gone by now, so what is kept does not wait for it to be drawn. */
  function change(step: (before: Edits) => Edits) {
    if (!home) return setEdits(step);
    kept.set(home, step(kept.get(home) ?? {}));
    setEdits(kept.get(home) as Edits);
  }

  const side = (name: "from" | "to") =>
    Object.fromEntries(Object.entries(edits).map(([key, edit]) => [key, edit[name]]));

  /** `path` is the part of the value that was edited. */
  function set(key: string, to: Value, path = key) {
    change((before) => {
      const { from } = before[key] ?? { from: stored[key] ?? null };
      const isUndone = isSame(from, to) && outcome.phase !== "saving";
      return isUndone ? without(before, (name) => name === key) : { ...before, [key]: { from, to } };
    });
    setOutcome((before) => {
      const mistakes = without(before.mistakes, (at) => isUnder(at, path) || isUnder(path, at));
      return before.phase === "saving" || before.stale.length ? before : { ...CLEAN, mistakes };
    });
  }

  function refuse(error: string, { mistakes, stale }: Pick<Outcome, "mistakes" | "stale"> = CLEAN) {
    const marks = Object.fromEntries(stale.map((key) => [key, t.staleField]));
    setOutcome({ phase: "refused", error, mistakes: { ...mistakes, ...marks }, stale });
    setRefusals((count) => count + 1);
    return false;
  }

  async function save() {
    if (outcome.phase === "saving") return false;
    const body = { ...target, set: side("to"), expect: side("from"), merge: true };
    setOutcome({ ...CLEAN, phase: "saving" });
    try {
      await post(route, body);
    } catch (failure) {
      // AstrBot's bridge passes on only an error's message, and it may be just the answer that was lost.
      const verdict = await post<Verdict>(route, { ...body, dry_run: true }).catch(() => null);
      if (!verdict) return refuse(t.saveUnknown(messageOf(failure)));
      if (verdict.stale.length) return refuse(t.staleSave, verdict);
      if (Object.keys(verdict.mistakes).length) return refuse(t.mendFields, verdict);
      if (!verdict.in_force) return refuse(messageOf(failure));
    }
    await reloadAll();
    // What was typed during the save stays, and now replaces the saved value.
    change((later) =>
      Object.fromEntries(
        Object.entries(later)
          .filter(([key, edit]) => edit !== edits[key])
          .map(([key, edit]) => [key, key in edits ? { ...edit, from: latest.current[key] ?? null } : edit]),
      ),
    );
    setOutcome({ ...CLEAN, phase: "saved" });
    return true;
  }

  async function drop(keys: string[]) {
    change((before) => without(before, (key) => keys.includes(key)));
    setOutcome(CLEAN);
    await reloadAll();
  }

  const unmended = without(known, (path) => Object.keys(edits).some((key) => isUnder(path, key)));
  const mistakes = { ...outcome.mistakes, ...unmended };
  return {
    ...outcome,
    mistakes,
    refusals,
    values: { ...stored, ...side("to") },
    isDirty: Object.keys(edits).length > 0,
    set,
    save,
    discard: () => drop(Object.keys(edits)),
    takeNewer: () => drop(outcome.stale),
    mistakeAt: (key: string) => Object.entries(mistakes).find(([path]) => isUnder(path, key))?.[1],
  };
}
