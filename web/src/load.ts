import { useEffect, useState } from "preact/hooks";
import type { Answers } from "./api";
import { get, type Query } from "./host";
import { language } from "./i18n";

export const LIVE = 5000;
export const SLOW = 30_000;

export interface Loaded<T> {
  /** The latest answer. While `pending`, it may be the answer to the previous query. */
  data?: T;
  error?: unknown;
  pending: boolean;
}

const loaders = new Set<() => Promise<void>>();

/** Asks again for everything on the page, as after a change. */
export const reloadAll = () => Promise.all([...loaders].map((load) => load()));

/** Loads a route, and again `every` milliseconds while the page is in view. A failure is retried. */
export function useLoad<R extends keyof Answers>(route: R, query: Query = {}, every = 0): Loaded<Answers[R]> {
  const key = JSON.stringify([route, query, language]);
  const [last, setLast] = useState<{ key?: string; data?: Answers[R]; error?: unknown }>({});

  useEffect(() => {
    let latest = 0;
    let timer = 0;
    let hasFailed = false;

    async function load() {
      const mine = ++latest;
      const started = performance.now();
      clearTimeout(timer);
      const outcome = await get<Answers[R]>(route, query).then(
        (data) => ({ data }),
        (error: unknown) => ({ error }),
      );
      if (mine !== latest) return;
      setLast((before) => ({ key, data: before.key === key ? before.data : undefined, ...outcome }));
      // A slow answer is asked for less often, so that an open tab never weighs on the bot.
      const pause = Math.max(every, Math.min(SLOW, 20 * (performance.now() - started)));
      hasFailed = "error" in outcome;
      if (hasFailed || every) timer = setTimeout(poll, hasFailed ? LIVE : pause);
    }

    function poll() {
      if ((every || hasFailed) && !document.hidden) load();
    }

    load();
    loaders.add(load);
    document.addEventListener("visibilitychange", poll);
    return () => {
      latest++;
      clearTimeout(timer);
      loaders.delete(load);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [key, every]);

  const pending = last.key !== key;
  return { data: last.data, error: pending ? undefined : last.error, pending };
}

/** The text as it was when typing last paused. */
export function useSettled(text: string) {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
