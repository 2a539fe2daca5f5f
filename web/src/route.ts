// The view, its filters and how far it is scrolled live in the address, so Back, reload and bookmarks work.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import type { Query } from "./host";

const RESTORING = 5000;
const TAKING_OVER = ["wheel", "pointerdown", "keydown"];

const listeners = new Set<() => void>();
const lastLinks = new Map<string, string>();

export function link(view: string, query: Query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${search && `?${search}`}`;
}

/** To the view as it was left. */
export const linkBack = (view: string) => lastLinks.get(view) ?? link(view);

export function go(view: string, query: Query = {}) {
  location.hash = link(view, query);
}

function address() {
  const [view, search] = location.hash.slice(2).split("?");
  const { scroll = "", ...query } = Object.fromEntries(new URLSearchParams(search));
  return { view: view || "today", query, scroll };
}

function rewrite(change: Query) {
  const { view, query, scroll } = address();
  const hash = link(view, { ...query, scroll, ...change });
  lastLinks.set(view, hash);
  if (hash !== location.hash) history.replaceState(null, "", new URL(hash, location.href));
}

/** Changes the address without adding a step for Back. */
export function keep(change: Query) {
  rewrite(change);
  for (const listener of listeners) listener();
}

export function useRoute() {
  const [, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(link(address().view, address().query));
    listeners.add(follow);
    addEventListener("hashchange", follow);
    follow();
    return () => {
      listeners.delete(follow);
      removeEventListener("hashchange", follow);
    };
  }, []);
  return address();
}

/** One of some options, kept in the address under `key`. */
export function useChoice<K extends string>(key: string, options: Record<K, string>, usual: NoInfer<K>) {
  const found = useRoute().query[key] ?? "";
  const choose = (value: K) => keep({ [key]: value === usual ? "" : value });
  return [Object.hasOwn(options, found) ? (found as K) : usual, choose] as const;
}

export function useCount(key: string, usual: number) {
  const found = Number(useRoute().query[key]);
  const set = (count: number) => keep({ [key]: count === usual ? "" : String(count) });
  return [Number.isSafeInteger(found) && found > 0 ? found : usual, set] as const;
}

/** Notes how far the page is scrolled, and goes back there whenever it turns to another `place`. */
export function useScrollMemory(place: string) {
  useEffect(() => {
    const wanted = Number(address().scroll) || 0;
    // The page fills as its answers come, so it is put back each time that it grows.
    const growth = new ResizeObserver(() => scrollTo(0, wanted));
    const leaving = new AbortController();
    const listening = { signal: leaving.signal, capture: true, passive: true };
    let isRestoring = wanted > 0;
    let timer = 0;

    function settle() {
      isRestoring = false;
      growth.disconnect();
    }

    function note() {
      clearTimeout(timer);
      if (!isRestoring) rewrite({ scroll: scrollY < 1 ? "" : String(Math.round(scrollY)) });
    }

    function noteSoon() {
      clearTimeout(timer);
      timer = setTimeout(note, 200);
    }

    history.scrollRestoration = "manual";
    scrollTo(0, wanted);
    if (isRestoring) growth.observe(document.body);
    const patience = setTimeout(settle, RESTORING);
    for (const name of TAKING_OVER) addEventListener(name, settle, listening);
    addEventListener("scroll", noteSoon, listening);
    addEventListener("click", note, listening);
    addEventListener("hashchange", () => clearTimeout(timer), listening);
    return () => {
      leaving.abort();
      clearTimeout(timer);
      clearTimeout(patience);
      settle();
    };
  }, [place]);
}
