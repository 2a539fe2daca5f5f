// The way to the API: AstrBot's bridge inside its sandboxed frame, plain requests everywhere else.

import { language, t } from "./i18n";

export type Query = Record<string, string>;

interface Bridge {
  ready(): Promise<unknown>;
  onContext(handler: (context: { locale?: string }) => void): void;
  apiGet(route: string, query: Query): Promise<unknown>;
  apiPost(route: string, body: object): Promise<unknown>;
  download(route: string, query: Query): Promise<unknown>;
}

export const bridge = (window as { AstrBotPluginPage?: Bridge }).AstrBotPluginPage;

const READ_PATIENCE = 15_000;

export class SignedOut extends Error {}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** Gives up on an answer that never comes, so that it can be asked for again. */
export function get<T>(route: string, query: Query): Promise<T> {
  const abandon = new AbortController();
  const answer = bridge
    ? bridge.apiGet(route, { ...query, language })
    : request(`api/${route}`, query, undefined, abandon.signal).then((response) => response.json());
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error(t.unreachable));
      abandon.abort();
    }, READ_PATIENCE);
    answer.then((data) => resolve(data as T), reject).finally(() => clearTimeout(timer));
  });
}

export async function post<T>(route: string, body: object): Promise<T> {
  if (bridge) return (await bridge.apiPost(route, { ...body, language })) as T;
  return (await request(`api/${route}`, {}, { ...body, language })).json();
}

export async function download(query: Query) {
  if (bridge) {
    await bridge.download("export", { ...query, language });
    return;
  }
  const response = await request("api/export", query);
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition")?.split('"')[1] ?? "";
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}

// A sign-out that crossed a sign-in would end the new session, so the two never overlap.
let signingOut: Promise<unknown> = Promise.resolve();
let isSigningIn = false;

export async function signIn(token: string) {
  isSigningIn = true;
  try {
    await signingOut.catch(() => {});
    await request("sign-in", {}, { token });
  } finally {
    isSigningIn = false;
  }
}

export function signOut() {
  if (isSigningIn) return Promise.reject();
  signingOut = request("sign-out", {}, {}, AbortSignal.timeout(4000));
  return signingOut;
}

async function request(path: string, query: Query, body?: object, signal = AbortSignal.timeout(120_000)) {
  const response = await fetch(`${path}?${new URLSearchParams({ ...query, language })}`, {
    signal,
    ...(body && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    }),
  }).catch(() => {
    throw new Error(t.unreachable);
  });
  if (response.ok) return response;
  // A proxy or the per-IP limit answers in a form of its own.
  const { message } = await response.json().catch(() => ({}));
  const text = message ?? (response.status === 429 ? t.tooManyRequests : t.httpError(response.status));
  throw response.status === 401 ? new SignedOut(text) : new Error(text);
}
