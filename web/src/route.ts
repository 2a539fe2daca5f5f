// The view and its filters live in the address, so Back, reload and bookmarks work.

import { useEffect, useState } from "preact/hooks";
import type { Query } from "./host";

export function link(view: string, query: Query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${search && `?${search}`}`;
}

export function go(view: string, query: Query = {}) {
  location.hash = link(view, query);
}

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [view, search] = hash.slice(2).split("?");
  return { view: view || "today", query: Object.fromEntries(new URLSearchParams(search)) };
}
