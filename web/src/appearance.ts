// Language and theme. AstrBot sets both; elsewhere they follow the browser until someone picks.

import { useEffect, useState } from "preact/hooks";
import { bridge } from "./host";
import { language, setLanguage } from "./i18n";

const root = document.documentElement;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<() => void>();

export function remembered(key: string, value?: string) {
  try {
    if (value !== undefined) localStorage.setItem(`botweir-${key}`, value);
    return localStorage.getItem(`botweir-${key}`);
  } catch {
    return null; // the browser may forbid storage
  }
}

function speak(locale: string) {
  setLanguage(locale);
  for (const listener of listeners) listener();
}

export async function followHost() {
  if (bridge) {
    await bridge.ready();
    bridge.onContext(({ locale }) => speak(locale ?? "zh"));
    return;
  }
  const paint = () => {
    root.dataset.theme = remembered("theme") ?? (systemDark.matches ? "dark" : "light");
  };
  systemDark.addEventListener("change", paint);
  paint();
  speak(remembered("language") ?? navigator.language);
}

export function switchTheme() {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  remembered("theme", root.dataset.theme);
}

export function switchLanguage() {
  speak(language === "zh" ? "en" : "zh");
  remembered("language", language);
}

/** Redraws the component, and so everything below it, when the language changes. */
export function useLanguage() {
  const [, setShown] = useState(language);
  useEffect(() => {
    const listener = () => setShown(language);
    listeners.add(listener);
    listener();
    return () => listeners.delete(listener);
  }, []);
}
