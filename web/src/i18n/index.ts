import { en } from "./en";
import { zh } from "./zh";

export let language: "en" | "zh" = "en";
export let t = en;

export function setLanguage(locale: string) {
  language = locale.startsWith("zh") ? "zh" : "en";
  t = { en, zh }[language];
  document.documentElement.lang = t.locale;
}
