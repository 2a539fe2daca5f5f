// Edits on their way to the server. Each remembers the value that it replaces, and the server refuses
// it if that value has changed meanwhile.

import { useRef, useState } from "preact/hooks";
import type { Value, Values, Verdict } from "../api";
import { messageOf, post, type Query } from "../host";
import { t } from "../i18n";
import { reloadAll } from "../load";

type Edits = Record<string, { from: Value; to: Value }>;

interface Outcome extends Verdict {
  phase: "editing" | "saving" | "saved" | "refused";
  error: string;
}

export type Draft = ReturnType<typeof useDraft>;

const CLEAN: Outcome = { phase: "editing", error: "", mistakes: {}, stale: [] };

// The settings' edits survive a look at another view.
let keptSettings: Edits = {};

const isSame = (a: Value, b: Value) => JSON.stringify(a) === JSON.stringify(b);
const isUnder = (path: string, key: string) => path === key || path.startsWith(`${key}[`);

function without<T>(record: Record<string, T>, isDropped: (key: string, value: T) => boolean) {
  return Object.fromEntries(Object.entries(record).filter(([key, value]) => !isDropped(key, value)));
}

export function useDraft(route: "settings" | "group", target: Query, stored: Values) {
  const [edits, setEdits] = useState<Edits>(route === "settings" ? keptSettings : {});
  const [outcome, setOutcome] = useState(CLEAN);
  const [refusals, setRefusals] = useState(0);
  if (route === "settings") keptSettings = edits;
  const latest = useRef(stored);
  latest.current = stored;

  const side = (name: "from" | "to") =>
    Object.fromEntries(Object.entries(edits).map(([key, edit]) => [key, edit[name]]));

  function set(key: string, to: Value) {
    setEdits((before) => {
      const { from } = before[key] ?? { from: stored[key] ?? null };
      const isUndone = isSame(from, to) && outcome.phase !== "saving";
      return isUndone ? without(before, (name) => name === key) : { ...before, [key]: { from, to } };
    });
    setOutcome((before) => {
      const mistakes = without(before.mistakes, (path) => isUnder(path, key));
      return before.phase === "saving" || before.stale.length ? before : { ...CLEAN, mistakes };
    });
  }

  async function save() {
    if (outcome.phase === "saving") return false;
    const body = { ...target, set: side("to"), expect: side("from") };
    setOutcome({ ...CLEAN, phase: "saving" });
    try {
      await post(route, body);
    } catch (failure) {
      // AstrBot's bridge passes on only an error's message, so the details take a second question.
      const { mistakes, stale } = await post<Verdict>(route, { ...body, dry_run: true }).catch(() => CLEAN);
      const error = stale.length
        ? t.staleSave
        : Object.keys(mistakes).length
          ? t.mendFields
          : messageOf(failure);
      const marks = Object.fromEntries(stale.map((key) => [key, t.staleField]));
      setOutcome({ phase: "refused", error, mistakes: { ...mistakes, ...marks }, stale });
      setRefusals((count) => count + 1);
      return false;
    }
    await reloadAll();
    // What was typed during the save stays, and now replaces the saved value.
    const unsaved = (later: Edits): Edits =>
      Object.fromEntries(
        Object.entries(later)
          .filter(([key, edit]) => edit !== edits[key])
          .map(([key, edit]) => [key, key in edits ? { ...edit, from: latest.current[key] ?? null } : edit]),
      );
    if (route === "settings") keptSettings = unsaved(keptSettings); // the form may have been left
    setEdits(unsaved);
    setOutcome({ ...CLEAN, phase: "saved" });
    return true;
  }

  async function drop(keys: string[]) {
    setEdits((before) => without(before, (key) => keys.includes(key)));
    setOutcome(CLEAN);
    await reloadAll();
  }

  return {
    ...outcome,
    refusals,
    values: { ...stored, ...side("to") },
    isDirty: Object.keys(edits).length > 0,
    set,
    save,
    discard: () => drop(Object.keys(edits)),
    takeNewer: () => drop(outcome.stale),
    mistakeAt: (key: string) => Object.entries(outcome.mistakes).find(([path]) => isUnder(path, key))?.[1],
  };
}
