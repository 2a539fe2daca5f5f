import { t } from "../i18n";
import { unsaved } from "./draft";

/** A reminder of edits that were left behind on another view. */
export function Unsaved() {
  const home = unsaved().find((address) => !`${location.hash}?`.startsWith(`${address}?`));
  if (!home) return null;
  return (
    <p class="banner warn" role="status">
      {t.leftUnsaved} <a href={home}>{t.backToEdits}</a>
    </p>
  );
}
